"""What a pool's nodes must be and offer, as the agents and `gpufleet doctor` take it."""

from ...config import scheduling, slices
from ...config.facts import Facts, PoolFacts
from ...config.values import Values
from .. import pod_requests
from ..network_operator import sriov

_FABRIC_CHARTS = {"infiniband": "network-operator", "roce": "network-operator", "ainic": "amd-network-operator"}


def operators(pool: PoolFacts) -> list[str]:
    charts = ["gpu-operator" if pool.vendor == "nvidia" else "amd-gpu-operator", _FABRIC_CHARTS.get(pool.fabric)]
    return [*filter(None, charts), *(["hami"] if pool.sharing == "hami" else [])]


def of_pool(facts: Facts, pool: PoolFacts) -> Values:
    return {
        "name": pool.name,
        "selector": pool.selector,
        "min": pool.spec.nodes.min,
        "os": pool.image.title,
        "arch": pool.accelerator.arch,
        "machines": list(pool.machines),
        "taints": sorted(map(scheduling.Taint.parse, pool.spec.taints)),
        "tolerations": scheduling.tolerations(pool.taints),
        "holds": {pool.intake_taint.key: "it is in intake"} if pool.intake_taint else {},
        "wholeGpus": pool.sharing == "none",
        "namespaces": sorted(map(facts.namespace, operators(pool))),
        "resources": {machine or "": _resources(pool, machine) for machine in (None, *pool.machines)},
    }


def _resources(pool: PoolFacts, machine: str | None) -> dict[str, tuple[int, bool]]:
    """Each count, and whether it is exact or only the least."""
    gpus = pool.gpus_on(machine)
    wanted = {name: (count * (gpus or 1), bool(gpus)) for name, count in slices.devices_per_gpu(pool).items()}
    fabric, nics = pod_requests.fabric_resource(pool), pool.nics_on(machine)
    if pool.fabric in ("infiniband", "roce"):
        wanted[str(fabric)] = (1, False)
        wanted |= {
            f"nvidia.com/{sriov.resource_name(pool, key)}": (net.vfs, False)
            for key, net in pool.spec.fabric.sriov.items()
        }
    elif fabric and (nics or pool.platform == "metal"):
        wanted[fabric] = (nics or 1, False)
    return wanted
