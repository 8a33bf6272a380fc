"""Ship an agent: its source in a ConfigMap, run by a stock Python image under its own ServiceAccount."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from ..config import tables
from ..config.values import Values, env_list
from . import manifests
from .part import Part

SOURCE_MOUNT = "/gpufleet/agents"
SETTINGS_FILE = "settings.json"
_SOURCES = Path(__file__).parent.parent / "agents"


@cache
def sources(*modules: str) -> dict[str, str]:
    """The agents' files, and those that they import."""
    files: dict[str, str] = {}
    pending = list(modules)
    for name in pending:
        if f"{name}.py" not in files:
            text = files[f"{name}.py"] = (_SOURCES / f"{name}.py").read_text(encoding="utf-8")
            for module, imported in re.findall(r"\nfrom \.(\w*) import (.*)", text):
                pending += [module] if module else imported.split(", ")
    return dict(sorted(files.items()))


def own_field(name: str, path: str) -> Values:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()[:16]


def service_account(
    part: Part, name: str, namespace: str, rules: Mapping[str | None, list[Values]], why: str
) -> list[str]:
    """An account with its roles: `rules` by namespace, or under None for the whole cluster."""
    ids = [part.object(manifests.resource("v1", "ServiceAccount", name, namespace), why)]
    for within, entries in rules.items():
        role, binding = manifests.role_for(name, namespace, entries, within)
        ids.append(part.object(binding, why, [part.object(role, why)]))
    return ids


def pod(name: str, module: str, config_map: str, placement: Values, arguments: Iterable[str] = ()) -> Values:
    return placement | {
        "serviceAccountName": name,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [
            {
                "name": "agent",
                "image": str(tables.image("agent")),
                "command": ["python", "-m", f"agents.{module}", *arguments],
                "workingDir": str(Path(SOURCE_MOUNT).parent),
                "env": env_list({"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}),
                "resources": {"requests": {"cpu": "20m", "memory": "64Mi"}, "limits": {"memory": "512Mi"}},
                "securityContext": manifests.UNPRIVILEGED,
                "volumeMounts": manifests.volume_mounts({"source": SOURCE_MOUNT}),
            }
        ],
        "volumes": [{"name": "source", "configMap": {"name": config_map}}],
    }


def bundle(settings: Values, *modules: str) -> dict[str, str]:
    return sources(*modules) | {SETTINGS_FILE: json.dumps(settings, sort_keys=True)}


def deploy(
    part: Part,
    *,
    name: str,
    namespace: str,
    module: str,
    settings: Values,
    rules: Mapping[str | None, list[Values]],
    placement: Values,
    why: str,
    after: Iterable[str] = (),
) -> str:
    """An agent that runs for ever, one copy at a time."""
    data = bundle(settings, module)
    needs = [
        *service_account(part, name, namespace, rules, why),
        part.object(manifests.resource("v1", "ConfigMap", name, namespace, data=data), why),
    ]
    deployment = manifests.workload(
        "Deployment",
        name,
        namespace,
        pod(name, module, name, placement) | {"terminationGracePeriodSeconds": 120},
        {"gpufleet/digest": digest(data)},
        replicas=1,
        strategy={"type": "Recreate"},
    )
    return part.object(deployment, why, [*needs, *after], runs_on="system nodes")
