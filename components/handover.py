"""Let go of a release that the stack installed and now calls `existing`, without uninstalling it.

Pulumi deletes whatever a program stops declaring. But a resource that the program *reads* under the same
name and id becomes external, and an external resource is later forgotten rather than deleted. Reading fails
for a release that Helm does not have, so only those that the last state holds are read.
"""

from collections.abc import Mapping
from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes

_RELEASE = "kubernetes:helm.sh/v3:Release"


def hand_over(output_name: str, existing: Mapping[str, pulumi.ResourceOptions]) -> None:
    """`existing` holds the options that each release would have, by its logical name."""
    reads = []
    if existing:
        last_outputs = _from_last_state("readStackOutputs", "name")
        # The CLI crashes when asked for the resources of a stack with no state, so the output goes first.
        if output_name in last_outputs:
            done = last_outputs[output_name].get("existing", [])
            for urn, resource in _from_last_state("readStackResourceOutputs", "stackName").items():
                name = urn.rpartition("::")[2]
                if resource["type"] == _RELEASE and name in existing and name not in done:
                    release_id = f"{resource['outputs']['namespace']}/{resource['outputs']['name']}"
                    pulumi.log.info(
                        f"Handing {release_id} over: it stays installed, and gpufleet no longer manages it."
                    )
                    reads.append(kubernetes.helm.v3.Release.get(name, release_id, existing[name]).urn)
    # Recorded only after the reads, so that an `up` that is cut short repeats them.
    pulumi.export(output_name, pulumi.Output.all(*reads).apply(lambda _: {"existing": sorted(existing)}))


def _from_last_state(function: str, argument: str) -> dict[str, Any]:
    stack = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    answer = pulumi.runtime.invoke(f"pulumi:pulumi:{function}", {argument: stack}).value
    return (answer or {}).get("outputs") or {}
