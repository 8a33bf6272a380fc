"""The rules. One set runs in `gpufleet plan`, inside the program, and as the CrossGuard pack."""

from collections.abc import Iterable

from ..config.findings import Finding
from . import amd, chart_values, floors, images, nvidia, placement, plugins, sharing
from .rule import Rule
from .scene import Scene

RULES: tuple[Rule, ...] = tuple(
    rule
    for family in (floors, placement, chart_values, plugins, nvidia, amd, sharing, images)
    for rule in vars(family).values()
    if isinstance(rule, Rule)
)

__all__ = ["RULES", "Rule", "Scene", "run"]


def run(scene: Scene, rules: Iterable[Rule] = RULES) -> list[Finding]:
    return [finding for rule in rules for finding in rule.apply(scene)]
