"""What a rule is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import cleandoc
from typing import NamedTuple

from ..config.findings import Finding, Key, Severity
from ..config.values import UnknownValue
from .scene import Scene


class Violation(NamedTuple):
    subject: str
    """The id of a release or an object, or the name of a pool."""
    text: str
    key: Key = ()
    severity: Severity = "error"


Check = Callable[[Scene], Iterable[Violation]]


@dataclass(frozen=True)
class Rule:
    name: str
    check: Check
    whole_cluster: bool
    """It compares resources or looks at pools alone, so the pack can run it only after the last resource."""

    @property
    def description(self) -> str:
        return cleandoc(self.check.__doc__ or "")

    def apply(self, scene: Scene) -> list[Finding]:
        violations: list[Violation] = []
        try:
            violations.extend(self.check(scene))
        except UnknownValue:
            text = "A value that this rule checks is not known until `up`, so it cannot pass. Make it a plain value."
            violations.append(Violation("", text))
        return [Finding(self.name, found.text, found.key, found.severity) for found in dict.fromkeys(violations)]


def rule(name: str, whole_cluster: bool = False) -> Callable[[Check], Rule]:
    """The function's docstring is the rule's description, in the pack and in the docs."""
    return lambda check: Rule(name, check, whole_cluster)
