"""Secrets in a Plan: typed references that only the resource layer resolves."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .values import walk

GRAFANA_PASSWORD = "grafanaPassword"
PROMETHEUS_PASSWORD = "prometheusPassword"
MAAS_API_KEY = "maasApiKey"
REGISTRY_AUTH = "registryAuth"
KEYS = {
    GRAFANA_PASSWORD: "Grafana's admin password. Generated if not set.",
    PROMETHEUS_PASSWORD: "The password of a site's /prometheus. Generated if not set.",
    MAAS_API_KEY: "The MAAS API key, for `provisioning`.",
    REGISTRY_AUTH: "A Docker config.json for the private registry, for `registry.createPullSecret`.",
}
GENERATED = (GRAFANA_PASSWORD, PROMETHEUS_PASSWORD)


@dataclass(frozen=True)
class SecretRef:
    key: str
    htpasswd_user: str | None = None
    """Stands for that user's line of an htpasswd file, rather than for the secret itself."""

    def __str__(self) -> str:
        return f"<secret {'hash of ' if self.htpasswd_user else ''}gpufleet:{self.key}>"


def references(data: Any) -> Iterator[SecretRef]:
    return (value for _, value in walk(data) if isinstance(value, SecretRef))


def how_to_set(key: str) -> str:
    return f"Run `pulumi config set --secret gpufleet:{key}`."
