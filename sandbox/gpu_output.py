"""What a GPU container would print or report, given its pod's spec and the simulated hardware under it.

A node's `faults` change it: slow, sockets, wrong-values, leak, no-limit, driver (a version), burn-in and telemetry.
"""

import json
from collections.abc import Sequence

from ..agents.kube import Object
from ..config import tables
from ..config.values import env_value
from .nodes import Hardware

# Above every published floor, and no claim about any hardware.
_HEALTHY_GBPS = 900.0


def probe_log(pod: Object, group: Sequence[Hardware]) -> str:
    container, own = pod["spec"]["containers"][0], group[0]
    spec, limits = json.loads(env_value(container["env"], "PROBE")), container["resources"].get("limits", {})
    faults = {name: value for hardware in group for name, value in hardware.faults.items()}
    has_nics = any(".com/gpu" not in name and "/" in name for name in limits) or "networking.gke.io/interfaces" in pod[
        "metadata"
    ].get("annotations", {})
    network = "IB" if has_nics and not faults.get("sockets") else "Socket"
    speed = _HEALTHY_GBPS / (10 if faults.get("slow") and len(group) > 1 else 1)
    if spec["probe"] == "smi":
        row = tables.accelerators().get(own.accelerator)
        if own.vendor == "amd":
            return f"GPU: 0\n    ASIC:\n        DEVICE_ID: 0x{row.device_ids[-own.virtual] if row else 'ffff'}\n"
        return f"NVIDIA {own.accelerator.upper()}, {faults.get('driver', '999.0.0')}\n"
    if spec["probe"] == "isolation":
        return f"devices: {'/dev/nvidia0' if faults.get('leak') else ''}\n"
    if spec["probe"] == "memory_limit":
        is_held = any(name.endswith("gpumem") for name in limits) and not faults.get("no-limit")
        return f"within: granted\nbeyond: {'refused' if is_held else 'granted'}\n"
    if spec["probe"] == "rails":
        rails = own.nics if has_nics else 0
        return f"rails: {rails} {rails}\n" + "".join(
            f"rail nic_{rail}\n 1048576 1000 0.00 {speed:.2f} 0.04\n" for rail in range(rails)
        )
    ranks = spec["gpus"] * len(group)
    lines = [f"node:1:1 [0] NCCL INFO Using network {network}"] if env_value(container["env"], "NCCL_DEBUG") else []
    if spec["probe"] == "training":
        return "\n".join([*lines, f"ranks={ranks} loss=60->1e-07 agreed=True\n"])
    if pod["spec"].get("resourceClaims"):
        lines += [f"node:1:1 [0] NCCL INFO NVLS {mark}" for mark in ("multicast support is available", "comm 0x1")]
    wrong = int(bool(faults.get("wrong-values")))
    lines += ["# nThread 1 nGpus 1", *(f"#  Rank {rank} Group 0 Pid 1 on node device 0" for rank in range(ranks))]
    lines.append(
        f"{spec['size']} {spec['size'] // 4} float sum -1" + f" 1000.0 {speed / 2:.2f} {speed:.2f} {wrong}" * 2
    )
    return "\n".join(
        [
            *lines,
            f"# Out of bounds values : {wrong} {'FAILED' if wrong else 'OK'}",
            f"# Avg bus bandwidth : {speed / 3:.2f}\n",
        ]
    )


def test_runner_result(hardware: Hardware, is_first_run: bool) -> tuple[int | None, str | None, str]:
    """The exit status (None while it hangs), and the reason and message of its event, if it leaves one."""
    fault = hardware.faults.get("burn-in", "")
    fault = ("fail" if is_first_run else "") if fault == "fail-once" else fault
    outcomes = {
        "": (0, "TestPassed", "success"),
        "fail": (1, "TestFailed", "failure"),
        "skip": (0, "TestSkipped", "skipped"),
        "timeout": (1, "TestTimedOut", "timedout"),
        "no-event": (0, None, ""),
        "hang": (None, None, ""),
    }
    code, reason, outcome = outcomes[str(fault)]
    suites = {str(gpu): {"stress": outcome} for gpu in range(hardware.gpus)}
    return code, reason, json.dumps([{"number": 1, "suitesResult": suites, "status": "completed"}])


def amd_metrics(hardware: Hardware, now: float) -> str:
    fault, row = hardware.faults.get("telemetry"), tables.accelerators().get(hardware.accelerator)
    values = {
        "gpu_power_usage": ((row and row.watts) or 100) * (1.5 if fault == "power" else 0.9),
        "gpu_ecc_uncorrect_total": int(fault == "ecc"),
        "gpu_violation_socket_thermal_residency_accumulated": now if fault == "throttle" else 7,
    }
    gpus = range(0 if fault == "gap" else hardware.gpus)
    return "".join(f'{name}{{gpu_id="{gpu}"}} {value}\n' for name, value in values.items() for gpu in gpus)
