"""A kubelet that runs no container. Only gpufleet's agents really run, and what GPUs would print is made up."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from ..agents.kube import Client, Object, is_ready, name_of
from ..config.values import env_value
from . import agent_processes, gpu_output
from .agent_processes import Agent
from .cluster_view import View
from .node_services import NodeServices
from .nodes import Hardware
from .processes import Processes, kill_group

Ending = tuple[int, str] | None
"""A container's exit status and message. None while it runs."""


class Kubelet:
    def __init__(self, client: Client, folder: Path, processes: Processes, settings: Object) -> None:
        self.services = NodeServices(folder)
        self._client, self._folder, self._processes, self._settings = client, folder, processes, settings
        self._agents: dict[str, Agent] = {}
        self._first_seen: dict[str, float] = {}
        self._endings: dict[str, dict[str, Ending]] = {}
        self._by_address: dict[str, Hardware] = {}
        self._tested: set[str] = set()

    def look_at(self, view: View) -> None:
        self.services.view = view
        present = {pod["metadata"]["uid"] for pod in view.all("Pod")}
        for uid in self._agents.keys() - present:
            kill_group(self._agents.pop(uid).process)

    def sync(self, view: View, pod: Object) -> None:
        uid, phase, node = (
            pod["metadata"]["uid"],
            pod["status"].get("phase"),
            view.nodes.get(pod["spec"].get("nodeName")),
        )
        agent = self._agents.get(uid)
        if "deletionTimestamp" in pod["metadata"]:
            grace = pod["metadata"].get("deletionGracePeriodSeconds", 0)
            if (agent is None or agent.has_stopped(grace)) and grace:
                self._client.delete(view.path(pod), gracePeriodSeconds=0)
        elif node is None or not is_ready(node):
            return
        elif phase == "Pending":
            if (
                time.monotonic() - self._first_seen.setdefault(uid, time.monotonic())
                >= self._settings["podStartSeconds"]
            ):
                self._start(view, pod, node)
        elif phase == "Running" and agent and agent.process.poll() is not None:
            name = pod["spec"]["containers"][0]["name"]
            if pod["spec"]["restartPolicy"] == "Always":
                self._run_agent(pod)
            elif self._endings[uid][name] is None:
                self._report(view, pod, self._endings[uid] | {name: (agent.process.returncode % 256, agent.message)})

    def _start(self, view: View, pod: Object, node: Object) -> None:
        if pod["metadata"]["uid"] in self._endings:
            return
        endings, status = dict[str, Ending](), {}
        for container in pod["spec"]["containers"]:
            ending = None if pod["spec"]["restartPolicy"] == "Always" else (0, "")
            if agent_processes.is_agent(container):
                ending = self._run_agent(pod)
            elif container["name"] == "test-runner":
                ending = self._run_tests(pod, node)
            elif env_value(container.get("env"), "PROBE_ROLE"):
                # Only these have addresses, so nothing can be dialled through a Service.
                number = len(self._by_address) + 1
                ending, status = None, {"podIP": f"127.{128 + number // 2**16}.{number // 256 % 256}.{number % 256}"}
                self._by_address[status["podIP"]] = Hardware.of(node)
            elif env_value(container.get("env"), "PROBE"):
                peers = [
                    self._by_address[address] for address in (env_value(container["env"], "PROBE_PEERS") or "").split()
                ]
                self.services.logs[name_of(pod)] = gpu_output.probe_log(pod, [Hardware.of(node), *peers])
            endings[container["name"]] = ending
        self._report(view, pod, endings, status)

    def _run_agent(self, pod: Object) -> None:
        if earlier := self._agents.get(pod["metadata"]["uid"]):
            kill_group(earlier.process)
        variables = {
            "http_proxy": self.services.proxy_for(pod["spec"]["nodeName"]),
            "GPUFLEET_SERVER_VERSION": self._settings["version"],
        }
        agent = self._agents[pod["metadata"]["uid"]] = agent_processes.start(
            self._client, self._folder, self._processes, pod, variables
        )
        self.services.logs[name_of(pod)] = agent.folder / "log"

    def _run_tests(self, pod: Object, node: Object) -> Ending:
        code, reason, message = gpu_output.test_runner_result(Hardware.of(node), name_of(node) not in self._tested)
        self._tested.add(name_of(node))
        if reason:
            namespace = pod["metadata"]["namespace"]
            event = {
                "metadata": {"generateName": "amd-test-runner-"},
                "involvedObject": {"kind": "Pod", "name": name_of(pod), "namespace": namespace},
                "source": {"component": "amd-test-runner", "host": name_of(node)},
            }
            self._client.create(
                f"/api/v1/namespaces/{namespace}/events", event | {"reason": reason, "message": message}
            )
        return None if code is None else (code, "")

    def _report(self, view: View, pod: Object, endings: Mapping[str, Ending], more: Object | None = None) -> None:
        now, running = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), None in endings.values()
        statuses = []
        for container in pod["spec"]["containers"]:
            state: Object = {"running": {}, "terminated": None}
            if ending := endings[container["name"]]:
                state = {
                    "running": None,
                    "terminated": {"exitCode": ending[0], "message": ending[1], "startedAt": now, "finishedAt": now},
                }
            statuses.append(
                {
                    "name": container["name"],
                    "image": container["image"],
                    "imageID": "",
                    "restartCount": 0,
                    "ready": not ending,
                    "state": state,
                }
            )
        status = {
            "phase": "Running"
            if running
            else "Failed"
            if any(ending and ending[0] for ending in endings.values())
            else "Succeeded",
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
        self._client.patch(f"{view.path(pod)}/status", {"status": status | (more or {})})
        self._endings[pod["metadata"]["uid"]] = dict(endings)
