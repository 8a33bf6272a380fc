"""What a simulated node is labelled with and offers, given the pods that really run on it."""

import json
import re

import yaml

from ..agents.kube import Object, annotations_of, labels_of, matches
from ..config import tables
from ..config.values import dig
from .cluster_view import View
from .nodes import Hardware
from .operators import NVIDIA_OPERANDS, SETTINGS, deploy_label

NFD = "feature.node.kubernetes.io/"
APPLIED_PROFILE = "sandbox.gpufleet/applied-profile"
_PROFILE = "dcm.amd.com/gpu-config-profile"
_PARTITIONS = {"SPX": 1, "DPX": 2, "QPX": 4, "CPX": 8}
_GPU_PLUGINS = {"nvidia": ("nvidia-plugin", "hami"), "amd": ("amd-plugin", "hami-amd-device-plugin")}


def node_changes(view: View, node: Object) -> Object | None:
    """The labels that feature discovery, NVIDIA's operator and AMD's config manager would add."""
    hardware, running, current = Hardware.of(node), view.running[node["metadata"]["name"]], labels_of(node)
    labels: dict[str, str] = {}
    if running["feature-discovery"]:
        virtual = "v" if hardware.virtual else ""
        has_amd_rule = view.installed_in("amd-gpu-operator") is not None
        found = {
            "pci-10de.present": hardware.vendor == "nvidia",
            "pci-15b3.present": hardware.nic in ("infiniband", "roce"),
            f"amd-{virtual}gpu": hardware.vendor == "amd" and has_amd_rule,
            f"amd-{virtual}nic": hardware.nic == "ainic" and has_amd_rule,
        }
        labels |= {NFD + name: "true" for name, present in found.items() if present}
        labels[f"{NFD}system-os_release.ID"] = hardware.os
    if f"{NFD}pci-10de.present" in current and view.live("ClusterPolicy"):
        capable = bool(tables.accelerators().get(hardware.accelerator, tables.accelerators()["t4"]).mig)
        wanted = [*NVIDIA_OPERANDS, "driver", "client", *(["mig-manager"] if capable else [])]
        labels |= {deploy_label(name): "true" for name in wanted if deploy_label(name) not in current}
        labels["nvidia.com/gpu.present"] = "true"
    annotations = {}
    # It cannot repartition a card that the plugin or the exporter still holds.
    can_partition = running["config-manager"] and not (running["amd-plugin"] or running["exporter"])
    if can_partition and _PROFILE in current and f"{_PROFILE}-state" not in current:
        mode = _partition_mode(view, running["config-manager"][0], current[_PROFILE])
        works = mode and not hardware.faults.get("partition")
        labels[f"{_PROFILE}-state"] = "success" if works else "failure"
        annotations = {APPLIED_PROFILE: mode} if works else {}
    labels = {key: value for key, value in labels.items() if current.get(key) != value}
    return {"metadata": {"labels": labels, "annotations": annotations}} if labels else None


def _partition_mode(view: View, manager: Object, profile: str) -> str | None:
    source = view.named("ConfigMap", manager["metadata"]["namespace"], json.loads(annotations_of(manager)[SETTINGS]))
    entries = dig(json.loads(dig(source, 'data."config.json"', "{}")), ("gpu-config-profiles", profile, "profiles"))
    return entries[0]["computePartition"] if entries else None


def plugins_on(view: View, node: Object) -> list[str]:
    running = view.running[node["metadata"]["name"]]
    names = [role for roles in _GPU_PLUGINS.values() for role in roles for _ in running[role]]
    return [*(["platform"] if Hardware.of(node).platform_plugin else []), *names]


def resources(view: View, node: Object) -> dict[str, int]:
    return _gpus(view, node) | _fabric(view, node)


def _gpus(view: View, node: Object) -> dict[str, int]:
    hardware, running, plugins = Hardware.of(node), view.running[node["metadata"]["name"]], plugins_on(view, node)
    # The plugin's pod is away while a node is repartitioned, but the module stays loaded.
    has_driver = hardware.host_driver or len(running["driver"]) == 1
    if not has_driver or len(plugins) != 1 or plugins[0] not in ("platform", *_GPU_PLUGINS.get(hardware.vendor, ())):
        return {}
    plugin, name = plugins[0], f"{hardware.vendor}.com/gpu"
    if hardware.vendor == "nvidia" and plugin != "platform" and not (hardware.host_toolkit or running["toolkit"]):
        return {}
    per_card = {name: 1}
    if plugin == "nvidia-plugin":
        per_card = _nvidia_slices(view, node, running[plugin][0]["metadata"]["namespace"])
    elif plugin == "hami":
        source = view.named("ConfigMap", running[plugin][0]["metadata"]["namespace"], "hami-scheduler-device")
        per_card = {
            name: dig(yaml.safe_load(dig(source, 'data."device-config.yaml"', "")), "nvidia.deviceSplitCount", 0)
        }
    elif plugin == "hami-amd-device-plugin":
        per_card = {name: 10}
    elif plugin == "amd-plugin":
        per_card = {name: _PARTITIONS[annotations_of(node).get(APPLIED_PROFILE, "SPX")]}
    return {resource: count * hardware.gpus for resource, count in per_card.items()}


def _nvidia_slices(view: View, node: Object, namespace: str) -> dict[str, int]:
    spec, labels = next((policy["spec"] for policy in view.all("ClusterPolicy")), {}), labels_of(node)

    def document(config_map: str | None, key: str) -> Object | None:
        return yaml.safe_load(dig(view.named("ConfigMap", namespace, config_map), ("data", key), ""))

    entry: Object | None = {}
    if dig(spec, "devicePlugin.config.name"):
        chosen = labels.get("nvidia.com/device-plugin.config") or dig(spec, "devicePlugin.config.default", "")
        entry = document(dig(spec, "devicePlugin.config.name"), chosen)
    if entry is None:
        return {}
    devices, layout = {"nvidia.com/gpu": 1}, labels.get("nvidia.com/mig.config", "all-disabled")
    strategy = dig(spec, "mig.strategy") or dig(entry, "flags.migStrategy", "none")
    if layout != "all-disabled" and view.running[node["metadata"]["name"]]["mig-manager"]:
        custom = dig(document(dig(spec, "migManager.config.name"), "config.yaml"), ("mig-configs", layout))
        cut = custom[0]["mig-devices"] if custom else _usual_layout(Hardware.of(node), layout.removeprefix("all-"))
        single = {"nvidia.com/gpu": sum(cut.values())} if strategy == "single" and len(cut) == 1 else {}
        devices = {f"nvidia.com/mig-{name}": count for name, count in cut.items()} if strategy == "mixed" else single
    if dig(entry, "sharing.mps") and strategy == "mixed":
        return {}
    shared = [*dig(entry, "sharing.timeSlicing.resources", []), *dig(entry, "sharing.mps.resources", [])]
    replicas = {resource["name"]: resource["replicas"] for resource in shared}
    return {name: count * replicas.get(name, 1) for name, count in devices.items()}


def _usual_layout(hardware: Hardware, profile: str) -> dict[str, int]:
    row = tables.accelerators().get(hardware.accelerator)
    by_size = row.mig if row else {}
    # On metal the stack need not state the size; the profile then does.
    cards = [by_size.get(str(hardware.memory), {}), *by_size.values()]
    if profile == "balanced":
        return {name: 2 if most == 7 else 1 for name, most in cards[0].items() if most == 7 or re.match("[23]g", name)}
    return next(({profile: card[profile]} for card in cards if profile in card), {})


def _fabric(view: View, node: Object) -> dict[str, int]:
    hardware, running = Hardware.of(node), view.running[node["metadata"]["name"]]
    if not (hardware.host_nic_driver or running["nic-driver"]) or hardware.faults.get("fabric"):
        return {}
    if hardware.nic == "efa" and running["aws-efa-k8s-device-plugin"]:
        return {"vpc.amazonaws.com/efa": hardware.nics}
    if hardware.nic == "ainic" and running["ainic-plugin"]:
        return {"amd.com/vnic" if hardware.virtual else "amd.com/nic": hardware.nics}
    link = {"infiniband": "infiniband", "roce": "ether"}.get(hardware.nic)
    offered = {
        f"rdma/{entry['resourceName']}": entry["rdmaHcaMax"]
        for plugin in running["rdma-plugin"]
        for entry in json.loads(annotations_of(plugin)[SETTINGS])
        if link in dig(entry, "selectors.linkTypes", [link])
    }
    for policy in view.live("SriovNetworkNodePolicy"):
        if link and matches(policy["spec"]["nodeSelector"], node):
            offered[f"nvidia.com/{policy['spec']['resourceName']}"] = policy["spec"]["numVfs"]
    return offered
