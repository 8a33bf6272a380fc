"""AMD's repair workflows. One table of faults gives both the detector's rules and the operator's mapping."""

import json

from ...config import tables
from ...config.facts import PoolFacts
from ...config.fields import seconds
from ...config.plan import Layer
from ...config.values import Values
from ...config.versions import parse
from ...config.yaml_writer import to_yaml
from .. import manifests
from ..part import Part, pools_layer

ARGO = "argo-workflows"
HEALTH_FOLDER = "/var/lib/amd-metrics-exporter"


def test_runner_image(version: str) -> str:
    return f"docker.io/rocm/test-runner:{version}"


def chart_layers(part: Part) -> list[Layer]:
    pools = [pool for pool in part.facts.pools if pool.is_repaired]
    if not pools:
        return []
    part.needed_charts.add(ARGO)
    if parse(part.facts.version("amd-gpu-operator")) < parse("1.5.0"):
        part.report(
            "impossible-mix", ("remediation",), "Remediation needs amd-gpu-operator v1.5.0 or later. Raise its version."
        )
    hosts = [pool for pool in part.facts.pools if pool.name in part.facts.config.system.pools]
    if any(taint.repels for taint in (*part.facts.system_taints, *(taint for pool in hosts for taint in pool.taints))):
        text = (
            "AMD's workflow controller takes no tolerations, so it would stay Pending. Give it system nodes "
            "without taints."
        )
        part.report("impossible-mix", ("remediation",), text)
    why = "The argo-workflows release owns Argo's CRDs, which AMD's uninstall would otherwise delete"
    return [pools_layer(pools, why, {"remediation": {"enabled": True, "installCRDs": False}})]


def workflow(part: Part, pool: PoolFacts, namespace: str, version: str) -> tuple[Values, str]:
    """A DeviceConfig's `remediationWorkflow`, and the id of the mapping that it names."""
    settings = part.facts.config.remediation
    assert settings
    problems = {
        "has virtual functions, and AMD repairs only bare metal": pool.spec.virtual,
        "is partitioned, and a repair would undo that": pool.sharing == "partition",
        "has a GPU for which AMD has no test recipe": not all(row.recipes for row in pool.accelerators.values()),
    }
    for problem in (problem for problem, found in problems.items() if found):
        part.report(
            "impossible-mix", ("remediation",), f"Pool {pool.name} {problem}. List the others under remediation.pools."
        )
    entries = [
        {
            "nodeCondition": condition,
            "workflowTemplate": "default-template",
            "validationTestsProfile": {
                "framework": "RVS",
                "recipe": fault["recipe"],
                "iterations": 1,
                "stopOnFailure": True,
                "timeoutSeconds": 3600,
            },
            "physicalActionNeeded": fault.get("needsHands", False),
            "notifyRemediationMessage": f"{fault['problem']}.",
            "notifyTestFailureMessage": f"The node failed {fault['recipe']} after its repair, and needs a person.",
            "recoveryPolicy": {
                "maxAllowedRunsPerWindow": settings.attempts,
                "windowSize": f"{seconds(settings.window)}s",
            },
        }
        for condition, fault in tables.table("faults").items()
    ]
    mapping = manifests.resource(
        "v1", "ConfigMap", "remediation-mapping", namespace, data={"workflow": to_yaml(entries)}
    )
    spec = {
        "enable": True,
        "config": {"name": mapping["metadata"]["name"]},
        "maxParallelWorkflows": settings.max_parallel,
        "testerImage": test_runner_image(version),
    }
    return spec, part.object(mapping, "Which condition starts which repair")


def detector_rules() -> str:
    faults = tables.table("faults").items()
    monitor = {
        "plugin": "custom",
        "pluginConfig": {"invoke_interval": "30s", "timeout": "15s", "max_output_length": 80, "concurrency": 3},
        "source": "amdgpu-health",
        "conditions": [
            {"type": condition, "reason": "AMDGPUIsUp", "message": "The GPUs are healthy"} for condition, _ in faults
        ],
        "rules": [
            {
                "type": "permanent",
                "condition": condition,
                "reason": condition,
                "path": f"{HEALTH_FOLDER}/amdgpuhealth",
                "args": ["query", *fault["query"]],
                "timeout": "10s",
            }
            for condition, fault in faults
        ],
    }
    return json.dumps(monitor, indent=1)
