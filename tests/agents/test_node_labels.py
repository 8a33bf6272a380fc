from gpufleet.agents.node_labels import repair
from gpufleet.config.values import merge

PLUGIN = "nvidia.com/gpu.deploy.device-plugin"
TAINT = {"key": "gpufleet/sharing", "value": "hami", "effect": "NoSchedule"}
THEIRS = {"key": "team", "effect": "NoSchedule"}
RULES = [{"selector": {"pool": "a"}, "labels": {PLUGIN: "false", "gpu": "on"}, "taints": [TAINT]}]
RESTORE = {PLUGIN: "true"}


def node(**labels):
    return {"metadata": {"labels": labels}, "spec": {"taints": [THEIRS]}}


def mended(before, rules):
    return merge(before, repair(before, rules, RESTORE) or {})


def test_labels_and_taint_arrive_in_one_patch_and_then_it_rests():
    after = mended(node(pool="a"), RULES)
    assert after["metadata"]["labels"] == {"pool": "a", PLUGIN: "false", "gpu": "on"}
    assert after["spec"]["taints"] == [THEIRS, TAINT]
    assert repair(after, RULES, RESTORE) is None


def test_other_nodes_are_left_alone():
    assert repair(node(pool="b", gpu="on"), RULES, RESTORE) is None


def test_a_label_that_the_operator_overwrote_is_put_back():
    overwritten = merge(mended(node(pool="a"), RULES), {"metadata": {"labels": {PLUGIN: "true"}}})
    assert repair(overwritten, RULES, RESTORE) == {"metadata": {"labels": {PLUGIN: "false"}}}


def test_when_a_pool_stops_sharing_the_stock_plugin_comes_back():
    after = mended(mended(node(pool="a"), RULES), [])
    assert after["metadata"] == {"labels": {"pool": "a", PLUGIN: "true"}, "annotations": {}}
    assert after["spec"]["taints"] == [THEIRS]


def test_a_pause_by_the_driver_manager_is_never_reset():
    paused = merge(mended(node(pool="a"), RULES), {"metadata": {"labels": {PLUGIN: "paused-for-driver-upgrade"}}})
    assert mended(paused, [])["metadata"]["labels"][PLUGIN] == "paused-for-driver-upgrade"
