"""Find a stack file, read its `gpufleet:cluster` object, and place findings on its lines."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from . import yaml_reader
from .findings import Finding, Key, Refused, choose_from, nearest
from .values import as_map

CLUSTER_KEY = "gpufleet:cluster"
_ROOT: Key = ("config", CLUSTER_KEY)


@dataclass(frozen=True)
class StackFile:
    path: Path
    document: yaml_reader.Document

    @property
    def cluster(self) -> Any:
        return self.document.data["config"][CLUSTER_KEY]

    @property
    def written(self) -> dict[Key, str]:
        return {key[2:]: text for key, text in self.document.written.items() if key[:2] == _ROOT}

    @property
    def findings(self) -> list[Finding]:
        return _in_file(self.document.findings, self.path)

    def locate(self, finding: Finding) -> Finding:
        """A key that the file does not have is placed on the nearest parent that it does."""
        key = _ROOT + finding.key
        while key not in self.document.lines:
            key = key[:-1]
        return replace(finding, file=str(self.path), line=self.document.lines[key])


def stacks_dir(start: Path = Path()) -> Path:
    """The folder of stack files of the Pulumi project that holds `start`."""
    for steps, folder in enumerate((start.resolve(), *start.resolve().parents)):
        project = folder / "Pulumi.yaml"
        if project.is_file():
            try:
                settings = as_map(yaml_reader.read(project.read_bytes()).data)
            except (OSError, Refused):
                settings = {}
            return start.joinpath(*[".."] * steps, str(settings.get("stackConfigDir") or "."))
    return start / "stacks" if (start / "stacks").is_dir() else start


def all_stacks() -> dict[str, Path]:
    folder = stacks_dir()
    return {stack_name(path): path for path in sorted([*folder.glob("Pulumi.*.yaml"), *folder.glob("Pulumi.*.yml")])}


def stack_name(path: Path) -> str:
    return path.stem.removeprefix("Pulumi.")


def find(stack: str) -> Path:
    if Path(stack).suffix in (".yaml", ".yml") or "/" in stack:
        return Path(stack)
    known = all_stacks()
    if stack in known:
        return known[stack]
    if stack and Path(stack).is_file():
        return Path(stack)
    advice = (
        choose_from(stack, known) if known else "Run this in a project (see `gpufleet init`), or give a file's path."
    )
    raise Refused([Finding("stack-file", f"There is no stack named {stack!r} in {stacks_dir()}/. {advice}")])


def load(stack: str | Path) -> StackFile:
    path = Path(stack)
    try:
        path = find(stack) if isinstance(stack, str) else stack
        with path.open("rb") as file:
            content = file.read(yaml_reader.MOST_BYTES + 1)
    except OSError as error:
        text = f"Cannot read the file: {error.strerror}. Give a stack's name, or the path of its file."
        raise Refused([Finding("stack-file", text, file=str(path))]) from error
    try:
        document = yaml_reader.read(content)
    except Refused as refusal:
        raise Refused(_in_file(refusal.findings, path)) from refusal
    config = as_map(as_map(document.data).get("config"))
    if CLUSTER_KEY not in config:
        close = nearest(CLUSTER_KEY, config)
        found = f"Found {close} where {CLUSTER_KEY} should be." if close else f"The file has no {CLUSTER_KEY}."
        text = f"{found} Write the cluster's settings under `config:`, then `{CLUSTER_KEY}:`."
        line = document.lines.get(("config", close or ""), 1)
        raise Refused([Finding("stack-file", text, file=str(path), line=line)])
    return StackFile(path, document)


def _in_file(findings: Iterable[Finding], path: Path) -> list[Finding]:
    return [
        replace(finding, file=str(path), key=finding.key[2:] if finding.key[:2] == _ROOT else finding.key)
        for finding in findings
    ]
