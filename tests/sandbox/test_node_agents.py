"""The label agent and the partition rollout, as processes under their own accounts."""

import json

from builders import cluster, pool
from live import BARE, eventually, running

from gpufleet.agents.kube import labels_of
from gpufleet.sandbox.nodes import HARDWARE

STATE = "gpufleet/partition"
PLUGIN = "nvidia.com/gpu.deploy.device-plugin"


def test_labels_reach_a_node_that_joins_and_go_when_the_pool_stops_sharing():
    shared = cluster(pools={"slices": pool("l4", gpus=1, sharing="hami"), "whole": pool()}, **BARE)
    with running(shared) as live:
        fresh = live.node("slices-0")
        live.up()
        metadata = {
            "name": "late",
            "labels": labels_of(fresh) | {"kubernetes.io/hostname": "late"},
            "annotations": {HARDWARE: fresh["metadata"]["annotations"][HARDWARE]},
        }
        live.client.create("/api/v1/nodes", fresh | {"metadata": metadata})
        eventually(
            lambda: live.offers("late") == {"nvidia.com/gpu": 10} and live.offers("whole-0") == {"nvidia.com/gpu": 8}
        )
        assert {"key": "gpufleet/sharing", "value": "hami", "effect": "NoSchedule"} in live.node("late")["spec"][
            "taints"
        ]
        live.client.patch("/api/v1/nodes/late", {"metadata": {"labels": {PLUGIN: None}}})
        eventually(lambda: live.labels("late").get(PLUGIN) == "false")

        live.up(cluster(pools={"slices": pool("l4", gpus=1), "whole": pool()}, **BARE))
        eventually(lambda: live.offers("late") == {"nvidia.com/gpu": 1})
        assert not live.node("late")["spec"].get("taints")
        assert not {"gpu", "gpufleet/sharing"} & live.labels("late").keys()


def test_partitions_roll_through_eight_nodes_stop_at_a_failure_and_resume():
    config = cluster(pools={"cut": pool("mi300x", nodes=8, sharing={"mode": "partition", "maxParallel": 2})}, **BARE)
    with running(config) as live:
        live.set_hardware("cut-2", faults={"partition": True})
        live.start_pod("job", "cut-0")
        live.up()
        most = 0

        def states():
            nonlocal most
            found = {name: labels_of(node).get(STATE) for name, node in live.nodes("pool=cut").items()}
            most = max(most, sum(state in ("draining", "applying", "verifying") for state in found.values()))
            return found

        stopped = eventually(
            lambda: (
                (found := states())["cut-2"] == "failed" and set(found.values()) <= {"done", "failed", None} and found
            )
        )
        assert (stopped["cut-0"], stopped["cut-7"]) == ("done", None)
        assert live.client.find("/api/v1/namespaces/default/pods/job") is None
        assert "could not apply cpx_nps4" in json.loads(live.node("cut-2")["metadata"]["annotations"][STATE])["reason"]
        assert live.offers("cut-7") == {"amd.com/gpu": 8}

        live.set_hardware("cut-2", faults={})
        live.run("kubectl", "label", "node", "cut-2", f"{STATE}-")
        eventually(lambda: set(states().values()) == {"done"})
        assert most == 2
        for name, node in live.nodes("pool=cut").items():
            assert (live.offers(name), node["spec"].get("unschedulable"), node["spec"].get("taints")) == (
                {"amd.com/gpu": 64},
                None,
                None,
            )
