"""What the operators stand on: Node Feature Discovery and, when something needs it, cert-manager."""

from collections.abc import Collection

from ...config.facts import Facts
from ..part import Part


def plan(facts: Facts, needed: Collection[str]) -> Part:
    part = Part("foundation", facts)
    part.release("node-feature-discovery")
    if "cert-manager" in needed:
        part.release("cert-manager")
    return part
