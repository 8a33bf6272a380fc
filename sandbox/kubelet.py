"""A kubelet that runs no container. Pods start at once, and only gpufleet's agents really run, as processes."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from ..agents.kube import Client, Object
from ..components.agent_pods import SOURCE_MOUNT
from .cluster_view import View
from .control_plane import LOOPBACK
from .processes import Processes, kill_group


@dataclass
class _Agent:
    process: "subprocess.Popen[bytes]"
    folder: Path
    stopping_since: float | None = None


class Kubelet:
    def __init__(self, client: Client, folder: Path, processes: Processes, start_seconds: float) -> None:
        self._client, self._folder, self._processes, self._start_seconds = client, folder, processes, start_seconds
        self._agents: dict[str, _Agent] = {}
        self._first_seen: dict[str, float] = {}

    def forget_missing(self, view: View) -> None:
        present = {pod["metadata"]["uid"] for pod in view.all("Pod")}
        for uid in self._agents.keys() - present:
            kill_group(self._agents.pop(uid).process)

    def sync(self, view: View, pod: Object) -> None:
        uid, phase = pod["metadata"]["uid"], pod["status"].get("phase")
        agent = self._agents.get(uid)
        if "nodeName" not in pod["spec"]:
            return
        if "deletionTimestamp" in pod["metadata"]:
            if (agent is None or self._has_stopped(agent, pod)) and pod["metadata"].get("deletionGracePeriodSeconds"):
                self._client.delete(view.path(pod), gracePeriodSeconds=0)
        elif phase == "Pending":
            if time.monotonic() - self._first_seen.setdefault(uid, time.monotonic()) >= self._start_seconds:
                self._start(view, pod)
        elif phase == "Running" and agent and agent.process.poll() is not None:
            if pod["spec"]["restartPolicy"] == "Always":
                self._agents[uid] = self._run_agent(pod)
            else:
                message = agent.folder / "termination-log"
                self._report(
                    view, pod, agent.process.returncode, message.read_text()[:4096] if message.exists() else ""
                )

    def _start(self, view: View, pod: Object) -> None:
        is_agent = any(
            mount["mountPath"] == SOURCE_MOUNT for mount in pod["spec"]["containers"][0].get("volumeMounts", ())
        )
        if is_agent and pod["metadata"]["uid"] not in self._agents:
            self._agents[pod["metadata"]["uid"]] = self._run_agent(pod)
        self._report(view, pod, None if is_agent or pod["spec"]["restartPolicy"] == "Always" else 0)

    def _report(self, view: View, pod: Object, exit_code: int | None, message: str = "") -> None:
        running = exit_code is None
        ended = {"exitCode": exit_code, "reason": "Error" if exit_code else "Completed", "message": message}
        state = {"running": {}, "terminated": None} if running else {"terminated": ended, "running": None}
        statuses = [
            {
                "name": entry["name"],
                "image": entry["image"],
                "imageID": "",
                "restartCount": 0,
                "ready": running,
                "state": state,
            }
            for entry in pod["spec"]["containers"]
        ]
        # A pod has no address, so nothing can be dialled through a Service.
        status = {
            "phase": "Running" if running else "Failed" if exit_code else "Succeeded",
            "conditions": [
                {
                    "type": kind,
                    "status": str(running or kind in ("PodScheduled", "Initialized")),
                    "lastTransitionTime": "2000-01-01T00:00:00Z",
                }
                for kind in ("PodScheduled", "Initialized", "ContainersReady", "Ready")
            ],
            "containerStatuses": statuses,
        }
        self._client.patch(f"{view.path(pod)}/status", {"status": status})

    def _run_agent(self, pod: Object) -> _Agent:
        """From the ConfigMap in the cluster, with its own ServiceAccount's token and none of our packages."""
        metadata, container = pod["metadata"], pod["spec"]["containers"][0]
        api = f"/api/v1/namespaces/{metadata['namespace']}"
        folder = self._folder / "pods" / metadata["name"]
        (folder / "agents").mkdir(parents=True, exist_ok=True)
        source = next(volume["configMap"]["name"] for volume in pod["spec"]["volumes"] if "configMap" in volume)
        for name, text in self._client.get(f"{api}/configmaps/{source}")["data"].items():
            (folder / "agents" / name).write_text(text, encoding="utf-8")
        request = {"spec": {"expirationSeconds": 30 * 24 * 3600}}
        token = self._client.create(f"{api}/serviceaccounts/{pod['spec']['serviceAccountName']}/token", request)
        (folder / "token").write_text(token["status"]["token"])
        (folder / "ca.crt").write_bytes((self._folder / "credentials" / "ca.crt").read_bytes())
        environment = {entry["name"]: entry.get("value", "") for entry in container.get("env", ())} | {
            "KUBERNETES_SERVICE_HOST": LOOPBACK,
            "KUBERNETES_SERVICE_PORT": (self._folder / "port").read_text(),
            "GPUFLEET_CREDENTIALS": str(folder),
            "GPUFLEET_TERMINATION_LOG": str(folder / "termination-log"),
            "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
        }
        command = [sys.executable, "-S", *container["command"][1:]]
        return _Agent(self._processes.start(command, folder / "log", cwd=folder, env=environment), folder)

    @staticmethod
    def _has_stopped(agent: _Agent, pod: Object) -> bool:
        if agent.stopping_since is None:
            agent.stopping_since = time.monotonic()
            agent.process.terminate()
        if time.monotonic() - agent.stopping_since > pod["metadata"].get("deletionGracePeriodSeconds", 0):
            agent.process.kill()
        return agent.process.poll() is not None
