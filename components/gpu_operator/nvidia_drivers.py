"""NVIDIA's driver for each pool: an NVIDIADriver, Google's installer, or nothing."""

from typing import NamedTuple

from ...config import scheduling, tables
from ...config.facts import PoolFacts
from ...config.plan import Layer
from ...config.values import Values, env_list
from .. import manifests, placement
from ..part import Part, pools_layer

MODULE_PARAMETERS = "nvidia-kernel-module-params"
_GRACE_ON_EFA = "NVreg_GrdmaPciTopoCheckOverride=1"


class Drivers(NamedTuple):
    layers: list[Layer]
    before_chart: list[str]


def add(part: Part, chart: str) -> Drivers:
    pools = part.facts.of("nvidia")
    managed = [pool for pool in pools if pool.driver == "operator"]
    for pool in pools:
        if pool.driver == "host" and pool.device_plugin != "platform" and pool.image.driver_installer:
            _add_google_installer(part, pool)
    if not managed:
        off = {"driver.enabled": False, "gdrcopy.enabled": False}
        return Drivers([pools_layer(pools, "The nodes bring their own driver", off)], [])
    before_chart = []
    if any(map(_needs_module_parameters, managed)):
        data = {"nvidia.conf": f"options nvidia {_GRACE_ON_EFA}\n"}
        config_map = manifests.resource("v1", "ConfigMap", MODULE_PARAMETERS, part.facts.namespace(chart), data=data)
        before_chart.append(part.object(config_map, "Without it EFA cannot reach GPU memory, and NCCL uses sockets"))
    for pool in managed:
        part.object(_nvidia_driver(pool), "Each pool has a driver of its own", [chart], runs_on=pool.name)
    per_pool = {
        "driver.enabled": True,
        "driver.nvidiaDriverCRD": {"enabled": True, "deployDefaultCR": False},
        "driver.rdma.enabled": False,
        "gdrcopy.enabled": True,
    }
    why = "One NVIDIADriver for each pool, so that no pool's OS or version moves another's driver"
    return Drivers([pools_layer(managed, why, per_pool), _upgrade_policy(part, managed)], before_chart)


def _needs_module_parameters(pool: PoolFacts) -> bool:
    return pool.platform == "eks" and pool.accelerator.multi_node_nvlink


def _nvidia_driver(pool: PoolFacts) -> Values:
    spec = {
        "driverType": "gpu",
        **tables.image("nvidia-driver").fields(pool.spec.driver.version),
        "kernelModuleType": "auto",
        "nodeSelector": pool.selector,
        # GPUDirect goes through DMA-BUF; peermem needs OFED and does not build for Grace's kernel.
        "rdma": {"enabled": False},
        "gdrcopy": {"enabled": True, **tables.image("gdrcopy").fields()},
    }
    if pool.taints:
        spec["tolerations"] = scheduling.tolerations(pool.taints)
    if _needs_module_parameters(pool):
        spec["kernelModuleConfig"] = {"name": MODULE_PARAMETERS}
    return manifests.resource("nvidia.com/v1alpha1", "NVIDIADriver", pool.slug, spec=spec)


def _upgrade_policy(part: Part, managed: list[PoolFacts]) -> Layer:
    rolling = [pool for pool in managed if pool.spec.driver.upgrade.mode == "rolling"]
    if not rolling:
        why = "driver.upgrade is manual: a driver restarts only when its pod is deleted"
        return pools_layer(managed, why, {"driver.upgradePolicy.autoUpgrade": False})
    manual = (pool for pool in managed if pool.spec.driver.upgrade.mode == "manual")
    part.mark(manual, {"nvidia.com/gpu-driver-upgrade.skip": "true"})
    policy = {
        "autoUpgrade": True,
        "maxParallelUpgrades": part.agreed(
            rolling,
            "nodes upgraded at once",
            "driver.upgrade.maxParallel",
            lambda p: p.spec.driver.upgrade.max_parallel,
        ),
        "maxUnavailable": part.agreed(
            rolling,
            "nodes out of service",
            "driver.upgrade.maxUnavailable",
            lambda p: p.spec.driver.upgrade.max_unavailable,
        ),
    }
    return pools_layer(rolling, "driver.upgrade is rolling", {"driver.upgradePolicy": policy})


def _add_google_installer(part: Part, pool: PoolFacts) -> None:
    """The installer's image is part of the node image, and its variables and mounts are its interface."""
    paths, mounts, fields = {"dev": "/dev", "root": "/"}, {"dev": "/dev", "root": "/root"}, {}
    if pool.spec.os == "cos":
        folders = {
            "nvidia": ("NVIDIA_INSTALL_DIR", pool.image.driver_dir, "/usr/local/nvidia"),
            "vulkan": ("VULKAN_ICD_DIR", f"{pool.image.driver_dir}/vulkan/icd.d", "/etc/vulkan/icd.d"),
            "cos-tools": ("COS_TOOLS_DIR", "/var/lib/cos-tools", "/build/cos-tools"),
        }
        variables = {"ROOT_MOUNT_DIR": "/root", "DRIVER_VERSION": pool.spec.driver.version or "latest"}
        for volume, (variable, on_host, in_container) in folders.items():
            paths[volume], mounts[volume] = on_host, in_container
            variables |= {f"{variable}_HOST": on_host, f"{variable}_CONTAINER": in_container}
        script = 'grep -q "^nvidia " /proc/modules || exec /cos-gpu-installer install --version="$DRIVER_VERSION"'
        fields = {"env": env_list(variables), "command": ["bash", "-c", script]}
    else:
        paths["boot"] = mounts["boot"] = "/boot"
    installer = manifests.privileged("install", pool.image.driver_installer, mounts, imagePullPolicy="Never", **fields)
    daemon = manifests.node_daemon(
        f"nvidia-driver-installer-{pool.slug}",
        "kube-system",
        placement.on_pool(pool).pod_fields(),
        paths,
        hostPID=True,
        initContainers=[installer],
    )
    part.object(daemon, "Turning GKE's device plugin off also stops its driver install", runs_on=pool.name)
