"""Monitoring that others can reach. No message here holds a value, as it may be a secret."""

import re
from collections.abc import Iterator
from typing import Any

from ..config import versions
from ..config.values import as_map, dig, maps_in, walk
from .rule import Violation, rule
from .scene import Scene

_CHART = "kube-prometheus-stack"
_SERVERS = ("prometheus", "alertmanager", "grafana")
_OPEN_TYPES = ("NodePort", "LoadBalancer")
_KNOWN_PASSWORDS = ("prom-operator", "admin", "password", "changeme", "grafana", "prometheus")
_FIRST_WITHOUT_DEFAULT = "79.0.0"
_FIX = "Use monitoring.site, which adds TLS and a password."


def _ingress_lacks(server: str, tls: Any, annotations: Any) -> str:
    """Grafana has a login of its own."""
    has_login = server == "grafana" or any(re.search("auth|middlewares", key) for key in as_map(annotations))
    return " and ".join(what for what, present in (("TLS", tls), ("a password", has_login)) if not present)


@rule("monitoring-exposure")
def monitoring_exposure(scene: Scene) -> Iterator[Violation]:
    """Prometheus, Alertmanager and the exporters have no login, and tell anyone who runs what on which GPU.

    None of them, nor Grafana, may have a NodePort or a LoadBalancer. An Ingress needs TLS and an annotation for
    authentication; Grafana's needs TLS, and anonymous access off.
    """
    for release in scene.uses(_CHART):
        for server in (server for server in _SERVERS if release.is_on(f"{server}.enabled")):
            for path in (f"{server}.service.type", f"{server}.servicePerReplica.type"):
                if release.get(path) in _OPEN_TYPES:
                    yield Violation(release.id, f"This opens {server} without TLS. {_FIX}", release.value_key(path))
            ingress = release.get(f"{server}.ingress")
            if dig(ingress, "enabled") and (
                lacks := _ingress_lacks(server, dig(ingress, "tls"), dig(ingress, "annotations"))
            ):
                yield Violation(
                    release.id, f"This opens {server} without {lacks}. {_FIX}", release.value_key(f"{server}.ingress")
                )
        anonymous = 'grafana."grafana.ini"."auth.anonymous".enabled'
        exposed = release.get("grafana.ingress.enabled") or (scene.facts and scene.facts.config.monitoring.site)
        if exposed and str(release.get(anonymous)).lower() == "true":
            yield Violation(
                release.id, "This opens Grafana without a password. Remove it.", release.value_key(anonymous)
            )
    for release in scene.uses("gpu-operator"):
        if release.get("dcgmExporter.service.type") in _OPEN_TYPES:
            yield Violation(
                release.id,
                "This opens the exporter without TLS or a password. Write ClusterIP.",
                release.value_key("dcgmExporter.service.type"),
            )
    for item in scene.kinds("DeviceConfig", "NetworkConfig"):
        if item.get("spec.metricsExporter.serviceType") == "NodePort" and not item.get(
            "spec.metricsExporter.rbacConfig.enable"
        ):
            yield Violation(
                item.id,
                f"{item.id} opens its exporter without TLS or a password. Write ClusterIP.",
                scene.key_for(item),
            )
    for item in scene.kinds("Service"):
        server = next((str(value) for value in as_map(item.get("spec.selector")).values() if value in _SERVERS), None)
        if server and item.get("spec.type") in _OPEN_TYPES:
            yield Violation(item.id, f"{item.id} opens {server} without TLS. {_FIX}", scene.key_for(item))
    for item in scene.kinds("Ingress"):
        backends = [
            item.get("spec.defaultBackend"),
            *(
                dig(path, "backend")
                for entry in maps_in(item.get("spec.rules"))
                for path in maps_in(dig(entry, "http.paths"))
            ),
        ]
        for backend in backends:
            server = next(
                (server for server in reversed(_SERVERS) if server in str(dig(backend, "service.name", ""))), None
            )
            if server and (lacks := _ingress_lacks(server, item.get("spec.tls"), item.get("metadata.annotations"))):
                yield Violation(item.id, f"{item.id} opens {server} without {lacks}. {_FIX}", scene.key_for(item))


@rule("no-default-password")
def no_default_password(scene: Scene) -> Iterator[Violation]:
    """A published password is no password, and one in a stack file is in git and in Pulumi's state.

    Grafana needs `admin.existingSecret` or a password of your own; charts before 79.0.0 have a default one. No
    Secret may hold a well-known password.
    """
    for release in scene.uses(_CHART):
        if not release.is_on("grafana.enabled"):
            continue
        password, key = release.get("grafana.adminPassword"), release.value_key("grafana.adminPassword")
        version = versions.try_parse(release.version)
        if password and release.from_stack_file:
            yield Violation(
                release.id,
                "This is a password in clear text. Run `pulumi config set --secret gpufleet:grafanaPassword`.",
                key,
            )
        elif not release.get("grafana.admin.existingSecret"):
            is_old = version is None or version < versions.parse(_FIRST_WITHOUT_DEFAULT)
            if str(password).lower() in _KNOWN_PASSWORDS or (is_old and not password):
                yield Violation(
                    release.id, "Grafana would have a well-known password. Set grafana.admin.existingSecret.", key
                )
    for item in scene.kinds("Secret"):
        for path, value in walk(item.get("stringData")):
            # A password that Pulumi does not know yet is a generated one.
            if (
                path
                and "password" in str(path[-1]).lower()
                and isinstance(value, str)
                and value.lower() in _KNOWN_PASSWORDS
            ):
                yield Violation(
                    item.id, f"{path[-1]} of {item.id} is a well-known password. Choose another.", scene.key_for(item)
                )
