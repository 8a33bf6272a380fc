"""The simulator's live copy of the cluster, read back from the API server."""

import threading
import time
from collections import defaultdict
from functools import cached_property

from ..agents.kube import ApiError, Client, Object, annotations_of

RELEASE = "meta.helm.sh/release-name"
ROLE = "sandbox.gpufleet/role"
BUILT_IN = {
    "Node": ("api/v1", "nodes"),
    "Pod": ("api/v1", "pods"),
    "ConfigMap": ("api/v1", "configmaps"),
    "Service": ("api/v1", "services"),
    "PersistentVolumeClaim": ("api/v1", "persistentvolumeclaims"),
    "DaemonSet": ("apis/apps/v1", "daemonsets"),
    "Deployment": ("apis/apps/v1", "deployments"),
    "HorizontalPodAutoscaler": ("apis/autoscaling/v2", "horizontalpodautoscalers"),
    "ResourceSlice": ("apis/resource.k8s.io/v1", "resourceslices"),
    "ResourceClaimTemplate": ("apis/resource.k8s.io/v1", "resourceclaimtemplates"),
    "ValidatingAdmissionPolicy": ("apis/admissionregistration.k8s.io/v1", "validatingadmissionpolicies"),
    "ValidatingAdmissionPolicyBinding": ("apis/admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings"),
    "RuntimeClass": ("apis/node.k8s.io/v1", "runtimeclasses"),
    "APIService": ("apis/apiregistration.k8s.io/v1", "apiservices"),
    "CustomResourceDefinition": ("apis/apiextensions.k8s.io/v1", "customresourcedefinitions"),
}


class Watcher:
    """Follows the built-in kinds above, and the given custom kinds once their CRDs exist."""

    def __init__(self, client: Client, custom_kinds: frozenset[str]) -> None:
        self.changed = threading.Event()
        self._client, self._custom_kinds = client, custom_kinds
        self._lock = threading.Lock()
        self._objects: dict[str, dict[str, Object]] = {}
        self._places: dict[str, tuple[str, str]] = {}
        for kind, place in BUILT_IN.items():
            self._start(kind, place)

    def view(self) -> "View":
        with self._lock:
            view = View({kind: list(items.values()) for kind, items in self._objects.items()}, dict(self._places))
        for crd in view.all("CustomResourceDefinition"):
            spec = crd["spec"]
            if spec["names"]["kind"] in self._custom_kinds - set(self._places):
                self._start(spec["names"]["kind"], (f"apis/{spec['group']}/{spec['version']}", spec["names"]["plural"]))
        return view

    def _start(self, kind: str, place: tuple[str, str]) -> None:
        self._places[kind] = place
        threading.Thread(target=self._follow, args=(kind, "/" + "/".join(place)), daemon=True).start()

    def _follow(self, kind: str, path: str) -> None:
        while True:
            listed: dict[str, Object] = {}
            try:
                for event, item in self._client.follow(path):
                    with self._lock:
                        if event == "SYNCED":
                            self._objects[kind] = listed
                        elif event == "DELETED":
                            listed.pop(item["metadata"]["uid"], None)
                        else:
                            listed[item["metadata"]["uid"]] = _slim(kind, item)
                    self.changed.set()
            except ApiError as error:
                if error.status == 404:
                    with self._lock:
                        self._objects[kind] = {}
                time.sleep(0.3)


def _slim(kind: str, item: Object) -> Object:
    item["metadata"].pop("managedFields", None)
    if kind == "CustomResourceDefinition":
        item["spec"]["version"] = next(
            version["name"] for version in item["spec"].pop("versions") if version["storage"]
        )
    return item | {"kind": kind}


class View:
    def __init__(self, objects: dict[str, list[Object]], places: dict[str, tuple[str, str]]) -> None:
        self._objects, self._places = objects, places

    def all(self, kind: str) -> list[Object]:
        return self._objects.get(kind, [])

    def live(self, kind: str) -> list[Object]:
        return [item for item in self.all(kind) if "deletionTimestamp" not in item["metadata"]]

    def named(self, kind: str, namespace: str | None, name: str | None) -> Object | None:
        wanted = (namespace, name)
        return next(
            (
                item
                for item in self.all(kind)
                if (item["metadata"].get("namespace"), item["metadata"]["name"]) == wanted
            ),
            None,
        )

    def path(self, item: Object) -> str:
        return f"{self.collection(item['kind'], item['metadata'].get('namespace'))}/{item['metadata']['name']}"

    def collection(self, kind: str, namespace: str | None = None) -> str:
        api, plural = self._places[kind]
        return f"/{api}/namespaces/{namespace}/{plural}" if namespace else f"/{api}/{plural}"

    def namespace_of(self, release: str) -> str | None:
        """Where a release's controller runs. None unless it does."""
        for deployment in self.live("Deployment"):
            if annotations_of(deployment).get(RELEASE) == release and deployment["status"].get("readyReplicas"):
                return deployment["metadata"]["namespace"]
        return None

    def installed_in(self, release: str) -> str | None:
        found = (item for item in self.all("Deployment") if annotations_of(item).get(RELEASE) == release)
        return next((item["metadata"]["namespace"] for item in found), None)

    @cached_property
    def nodes(self) -> dict[str, Object]:
        return {node["metadata"]["name"]: node for node in self.all("Node")}

    @cached_property
    def running(self) -> dict[str, dict[str, list[Object]]]:
        """By node and role, the DaemonSets that have a running pod there."""
        daemon_sets = {item["metadata"]["uid"]: item for item in self.all("DaemonSet")}
        found: dict[str, dict[str, list[Object]]] = defaultdict(lambda: defaultdict(list))
        for pod in self.live("Pod"):
            owners = (daemon_sets.get(owner["uid"]) for owner in pod["metadata"].get("ownerReferences", ()))
            if pod["status"].get("phase") == "Running" and (owner := next(owners, None)):
                found[pod["spec"]["nodeName"]][role_of(owner)].append(owner)
        return found


def role_of(daemon_set: Object) -> str:
    notes, name = annotations_of(daemon_set), daemon_set["metadata"]["name"]
    if ROLE in notes:
        return notes[ROLE]
    if name.endswith("node-feature-discovery-worker"):
        return "feature-discovery"
    if name.startswith("nvidia-driver-installer"):
        return "driver"
    return notes.get(RELEASE, "")
