"""The stock Pulumi program: one GpuCluster from the stack's `gpufleet:cluster`."""

import json
from dataclasses import replace

import pulumi

from ..config import secrets, stack_file
from ..config.findings import Finding, Refused
from .deployment import refusal
from .planning import Planned, plan_config
from .resources import GpuCluster


def stack_config() -> Planned:
    """The stack's config, checked, with each finding placed on its line of the stack file."""
    text = pulumi.runtime.get_config(stack_file.CLUSTER_KEY)
    if text is None:
        advice = f"Stack {pulumi.get_stack()} has no {stack_file.CLUSTER_KEY}. Copy one from a stack file in stacks/."
        raise refusal([Finding("stack-file", advice)])
    if pulumi.runtime.is_config_secret(stack_file.CLUSTER_KEY):
        advice = "A `secure:` value in it would reach Pulumi's state in clear text. Name a Kubernetes Secret instead."
        raise refusal([Finding("invalid-config", advice, (stack_file.CLUSTER_KEY,))])
    try:
        data = json.loads(text)
    except json.JSONDecodeError:
        data = text
    try:
        file = stack_file.load(pulumi.get_stack())
    except Refused as refused:
        if isinstance(data, dict) and data.get("extends"):
            raise refusal(refused.findings) from None
        # The config may come from elsewhere, as with --config-file.
        return plan_config(data)
    # From the files themselves where they extend each other, as only there does a null survive.
    planned = plan_config(file.cluster if len(file.sources) > 1 else data, file.written)
    findings = (*file.findings, *map(file.locate, planned.plan.findings))
    return replace(planned, plan=replace(planned.plan, findings=findings))


def stack_secrets() -> dict[str, pulumi.Output[str]]:
    found = {key: pulumi.Config("gpufleet").get_secret(key) for key in secrets.KEYS}
    return {key: value for key, value in found.items() if value is not None}


def run() -> None:
    cluster = GpuCluster("gpu", stack_config(), secrets=stack_secrets())
    pulumi.export("releases", cluster.releases)
    pulumi.export("pools", cluster.pools)
    pulumi.export("prerequisites", cluster.prerequisites)
