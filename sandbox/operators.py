"""What the vendors' operators would make of their custom resources: DaemonSets, placed as the real ones are."""

import json
from collections.abc import Iterator
from typing import Any

from ..agents.kube import Object
from ..components import manifests
from ..components.gpu_operator.nvidia import deploy_label
from ..config.scheduling import Taint
from ..config.values import dig, without_empty
from . import stand_ins
from .cluster_view import ROLE, View

SOURCE = "sandbox.gpufleet/source"
SETTINGS = "sandbox.gpufleet/settings"
NVIDIA_OPERANDS = {
    # The label's name, the ClusterPolicy's key, and the role.
    "container-toolkit": ("toolkit", "toolkit"),
    "device-plugin": ("devicePlugin", "nvidia-plugin"),
    "dcgm-exporter": ("dcgmExporter", "exporter"),
}
_GPU_TAINT = Taint("nvidia.com/gpu", "", "NoSchedule").toleration()
_DCM_TAINT = Taint("amd-dcm", "up", "NoExecute").toleration()
_IP_POOLS = {"name": "ippools.nv-ipam.nvidia.com", "kind": "IPPool", "scope": "Namespaced", "versions": ["v1alpha1"]}


def cluster_objects(view: View) -> Iterator[Object]:
    """What the operators make once, and others count on."""
    if any(not dig(policy, "spec.cdi.nriPluginEnabled") for policy in view.live("ClusterPolicy")):
        for name in ("nvidia", "nvidia-cdi", "nvidia-legacy"):
            yield manifests.resource("node.k8s.io/v1", "RuntimeClass", name, handler=name)
    if any("nvIpam" in policy["spec"] for policy in view.live("NicClusterPolicy")):
        yield stand_ins.crd(_IP_POOLS)


def operands(view: View) -> Iterator[Object]:
    yield from _nvidia(view)
    yield from _mellanox(view)
    for kind, release in (("DeviceConfig", "amd-gpu-operator"), ("NetworkConfig", "amd-network-operator")):
        for config in view.live(kind):
            if config["metadata"]["namespace"] == view.installed_in(release):
                yield from _amd(view, config)


def _daemon_set(source: Object, name: str, namespace: str, role: str, settings: Any = None, **placement: Any) -> Object:
    pod = without_empty(placement) | {
        "priorityClassName": "system-node-critical",
        "containers": [manifests.privileged(role, "simulated")],
    }
    daemon_set = manifests.workload(
        "DaemonSet", name, namespace, pod, updateStrategy={"rollingUpdate": {"maxUnavailable": "100%"}}
    )
    daemon_set["metadata"]["annotations"] = {
        ROLE: role,
        SOURCE: source["metadata"]["uid"],
        SETTINGS: json.dumps(settings),
    }
    return daemon_set


def _nvidia(view: View) -> Iterator[Object]:
    namespace = view.installed_in("gpu-operator")
    for policy in view.live("ClusterPolicy") if namespace else ():
        assert namespace
        spec, tolerations = policy["spec"], dig(policy, "spec.daemonsets.tolerations")
        for operand, (key, role) in NVIDIA_OPERANDS.items():
            if dig(spec, (key, "enabled"), True):
                selector = {deploy_label(operand): "true"}
                yield _daemon_set(
                    policy, f"nvidia-{operand}", namespace, role, nodeSelector=selector, tolerations=tolerations
                )
        if dig(spec, "migManager.enabled", True):
            selector = {deploy_label("mig-manager"): "true"}
            yield _daemon_set(
                policy, "nvidia-mig-manager", namespace, "mig-manager", nodeSelector=selector, tolerations=tolerations
            )
        wanted = {deploy_label("driver"): "true"}
        if dig(spec, "driver.enabled", True) and not dig(spec, "driver.useNvidiaDriverCRD"):
            yield _daemon_set(
                policy, "nvidia-driver", namespace, "driver", nodeSelector=wanted, tolerations=tolerations
            )
        elif dig(spec, "driver.enabled", True):
            for driver in view.live("NVIDIADriver"):
                yield _daemon_set(
                    driver,
                    f"nvidia-driver-{driver['metadata']['name']}",
                    namespace,
                    "driver",
                    nodeSelector=wanted | dig(driver, "spec.nodeSelector", {}),
                    tolerations=[_GPU_TAINT, *dig(driver, "spec.tolerations", [])],
                )


def _mellanox(view: View) -> Iterator[Object]:
    namespace = view.installed_in("network-operator")
    for policy in view.live("NicClusterPolicy"):
        if not namespace or policy["metadata"]["name"] != "nic-cluster-policy":
            continue
        spec = policy["spec"]
        placement = {
            "nodeSelector": {"feature.node.kubernetes.io/pci-15b3.present": "true"},
            "affinity": without_empty({"nodeAffinity": spec.get("nodeAffinity")}),
            "tolerations": [_GPU_TAINT, *spec.get("tolerations", [])],
        }
        if "ofedDriver" in spec:
            yield _daemon_set(policy, "mofed", namespace, "nic-driver", **placement)
        if "rdmaSharedDevicePlugin" in spec:
            config = json.loads(dig(spec, "rdmaSharedDevicePlugin.config", "{}"))
            yield _daemon_set(
                policy, "rdma-shared-dp", namespace, "rdma-plugin", config.get("configList", []), **placement
            )


def _amd(view: View, config: Object) -> Iterator[Object]:
    spec, name, for_gpus = config["spec"], config["metadata"]["name"], config["kind"] == "DeviceConfig"
    # With no KMM, a managed driver is skipped without an error.
    has_kmm = any("kmm" in deployment["metadata"]["name"] for deployment in view.live("Deployment"))
    table = [
        (
            "driver" if for_gpus else "nic-driver",
            has_kmm and "driver" in spec and dig(spec, "driver.enable", True),
            "driver.tolerations",
        ),
        (
            "amd-plugin" if for_gpus else "ainic-plugin",
            dig(spec, "devicePlugin.enableDevicePlugin", True),
            "devicePlugin.devicePluginTolerations",
        ),
        (
            "exporter" if for_gpus else "nic-exporter",
            dig(spec, "metricsExporter.enable"),
            "metricsExporter.tolerations",
        ),
        ("config-manager", dig(spec, "configManager.enable"), "configManager.configManagerTolerations"),
        ("cni-plugins", dig(spec, "secondaryNetwork.cniPlugins.enable"), "secondaryNetwork.cniPlugins.tolerations"),
    ]
    for role, enabled, tolerations in table:
        if enabled:
            yield _daemon_set(
                config,
                f"{name}-{role}",
                config["metadata"]["namespace"],
                role,
                dig(spec, "configManager.config.name") if role == "config-manager" else None,
                nodeSelector=spec.get("selector"),
                tolerations=[*dig(spec, tolerations, []), *([_DCM_TAINT] if role == "config-manager" else [])],
            )
