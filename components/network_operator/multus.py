"""Multus for AMD pools. The chart's own takes no selector or tolerations, so it would miss tainted nodes."""

from ...config import tables
from ...config.facts import PoolFacts, names
from ...config.values import Values
from .. import agent_pods, manifests, placement
from ..part import Part

_GROUP = "k8s.cni.cncf.io"
_PLURAL = "network-attachment-definitions"
_KIND = "NetworkAttachmentDefinition"
_NAME = "multus"


def attachment(name: str, namespace: str, resource: str, config: str) -> Values:
    annotations = {"k8s.v1.cni.cncf.io/resourceName": resource}
    return manifests.resource(f"{_GROUP}/v1", _KIND, name, namespace, annotations=annotations, spec={"config": config})


def add(part: Part, pools: list[PoolFacts], namespace: str) -> str:
    """Returns the id of the attachments' CRD."""
    why = "Attaches the NICs to pods"
    # Deleting the CRD would delete everybody's attachments. NVIDIA's chart has it too, and must not race us.
    definitions = part.object(_definition(), why, ["network-operator"], shared=True)
    rules = [
        manifests.rule(_GROUP, _PLURAL, "get list watch"),
        manifests.rule("", "pods pods/status", "get list watch update"),
        manifests.rule("", "events", "create patch update"),
    ]
    account = agent_pods.service_account(part, _NAME, namespace, {None: rules}, why)
    image = tables.image("multus")
    paths = {"binaries": "/opt/cni/bin", "configuration": "/etc/cni/net.d"}
    mounts = {volume: f"/host{path}" for volume, path in paths.items()}
    flags = ["--multus-conf-file=auto", "--cleanup-config-on-exit"]
    flags += [f"--{flag}={mounts['configuration']}" for flag in ("multus-autoconfig-dir", "cni-conf-dir")]
    daemon = manifests.node_daemon(
        _NAME,
        namespace,
        placement.on_pools(pools, infrastructure=True).pod_fields(),
        paths,
        serviceAccountName=_NAME,
        automountServiceAccountToken=True,
        initContainers=[manifests.privileged("install", image, mounts, command=["/install_multus", "--type", "thin"])],
        containers=[manifests.privileged(_NAME, image, mounts, command=["/thin_entrypoint", *flags])],
    )
    part.object(daemon, why, [definitions, *account], runs_on=names(pools))
    return definitions


def _definition() -> Values:
    schema = {
        "type": "object",
        "properties": {"spec": {"type": "object", "properties": {"config": {"type": "string"}}}},
    }
    spec = {
        "group": _GROUP,
        "scope": "Namespaced",
        "names": {"kind": _KIND, "plural": _PLURAL, "singular": _PLURAL[:-1], "shortNames": ["net-attach-def"]},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
    }
    return manifests.resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{_PLURAL}.{_GROUP}", spec=spec)
