"""Simulated nodes. Each starts with only what its platform gives, and a note of the hardware in it."""

import json
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from itertools import cycle

from ..agents.kube import Object, annotations_of
from ..config.facts import HAMI_TAINT, Facts, PoolFacts
from ..config.scheduling import Taint

HARDWARE = "sandbox.gpufleet/hardware"
_SYSTEM_NODES = 2
_CAPACITY = {"cpu": "192", "memory": "2000Gi", "pods": "250", "ephemeral-storage": "1000Gi", "hugepages-2Mi": "10256Mi"}


@dataclass(frozen=True)
class Hardware:
    """Kept in an annotation, so that a test or a user can change it with kubectl."""

    pool: str | None = None
    vendor: str = ""
    accelerator: str = ""
    memory: int = 0
    gpus: int = 0
    virtual: bool = False
    nic: str = ""
    nics: int = 0
    host_driver: bool = False
    host_nic_driver: bool = False
    host_toolkit: bool = False
    platform_plugin: bool = False
    os: str = "ubuntu"
    faults: dict[str, object] = field(default_factory=dict)

    @classmethod
    def of(cls, node: Object) -> "Hardware":
        return _parsed(annotations_of(node).get(HARDWARE, "{}"))


@lru_cache(maxsize=1024)
def _parsed(text: str) -> Hardware:
    return Hardware(**json.loads(text))


def for_cluster(facts: Facts) -> list[Object]:
    nodes = [node for pool in facts.pools for node in for_pool(facts, pool)]
    system = facts.config.system
    if system.selector or not system.pools:
        # A storage card in the system nodes shows up a NIC driver that is not held to the GPU pools.
        hardware = Hardware(nic="infiniband" if facts.config.platform == "metal" else "")
        for number in range(_SYSTEM_NODES):
            nodes.append(_node(facts, f"system-node-{number}", system.selector, facts.system_taints, hardware, "amd64"))
    if monitoring := facts.config.monitoring.own_node:
        nodes.append(_node(facts, "monitoring-node", monitoring.selector, facts.monitoring_taints, Hardware(), "amd64"))
    return nodes


def for_pool(facts: Facts, pool: PoolFacts) -> Iterator[Object]:
    image = pool.image
    platform_plugin = pool.device_plugin == "platform"
    # The user follows the plan's prerequisites, and on GKE those turn the platform's driver off too.
    without_plugin = image.device_plugin == "platform" and not platform_plugin
    machines = cycle(pool.machines or [None])
    for number in range(max(pool.spec.nodes.min, 1)):
        machine = next(machines)
        row = pool.machines.get(machine or "")
        accelerator, memory = next(card for card in pool.cards if row is None or card[0] == row.accelerator)
        gpus = pool.gpus_on(machine) or 1
        hardware = Hardware(
            pool=pool.name,
            vendor=pool.vendor,
            accelerator=accelerator,
            memory=memory,
            gpus=gpus,
            virtual=pool.spec.virtual,
            nic=pool.fabric if pool.platform == "metal" or (row and row.nics) else "none",
            nics=pool.nics_on(machine) or gpus,
            host_driver=pool.driver == "host" and not (without_plugin and image.driver_installer),
            host_nic_driver=pool.nic_driver == "host",
            host_toolkit=image.host_toolkit,
            platform_plugin=platform_plugin,
            os=image.release_id,
        )
        labels = pool.selector | (image.without_plugin_labels if without_plugin else {})
        labels |= {"node.kubernetes.io/instance-type": machine} if machine else {}
        taints = [taint for taint in pool.taints if taint != HAMI_TAINT or str(taint) in pool.spec.taints]
        if pool.intake_taint and facts.config.intake:
            labels, taints = labels | {facts.config.intake.role_label: "staging"}, [*taints, pool.intake_taint]
        labels |= {"nvidia.com/gpu.clique": "rack.0"} if pool.accelerator.multi_node_nvlink else {}
        yield _node(facts, f"{pool.slug}-{number}", labels, taints, hardware, pool.accelerator.arch, image.title)


def _node(
    facts: Facts,
    name: str,
    labels: dict[str, str],
    taints: list[Taint],
    hardware: Hardware,
    arch: str,
    os: str = "Ubuntu",
) -> Object:
    kubelet = {
        f"{beta}kubernetes.io/{key}": value
        for beta in ("", "beta.")
        for key, value in (("os", "linux"), ("arch", arch))
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": kubelet | {"kubernetes.io/hostname": name} | labels,
            "annotations": {HARDWARE: json.dumps(asdict(hardware))},
        },
        "spec": {"taints": [taint._asdict() for taint in taints]},
        "status": {
            "capacity": _CAPACITY,
            "allocatable": _CAPACITY,
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {
                "kubeletVersion": f"v{facts.config.kubernetes.removeprefix('v')}",
                "bootID": "first",
                "systemUUID": str(uuid.uuid5(uuid.NAMESPACE_DNS, name)),
                "osImage": os,
                "architecture": arch,
                "operatingSystem": "linux",
            },
        },
    }
