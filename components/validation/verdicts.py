"""Decide whether a validation Job runs again, and bring its verdict to `pulumi up`'s output.

A Job runs again when its template changes. Its `round` stays the same for as long as the cluster keeps that round,
which the agents drop after a failure or when nodes change.
"""

import json
import secrets
from collections.abc import Mapping
from typing import Any

import pulumi

from ...config.values import Values, dig, merge
from .. import last_state
from . import NAMESPACE, RESULTS, ROUND, SCOPE_LABEL

RESULTS_ID = f"ConfigMap/{NAMESPACE}/{RESULTS}"


class Verdicts:
    def __init__(self, name: str, options: pulumi.ResourceOptions) -> None:
        """`options` depend on the ConfigMap of results."""
        self._name, self._options = name, options
        self._before = self._read("before", options)
        self._jobs: dict[str, pulumi.CustomResource] = {}

    def _read(self, when: str, options: pulumi.ResourceOptions) -> pulumi.Output[Any]:
        return last_state.read_live(
            "ConfigMap", f"{self._name}-validation-{when}", f"{NAMESPACE}/{RESULTS}", "data", options
        )

    def job(self, name: str, manifest: Values, options: pulumi.ResourceOptions) -> pulumi.CustomResource:
        scope = manifest["metadata"]["labels"][SCOPE_LABEL]
        if pulumi.runtime.is_dry_run():
            options = options.merge(
                pulumi.ResourceOptions(ignore_changes=[f'spec.template.metadata.annotations["{ROUND}"]'])
            )
        else:
            this_round = self._before.apply(lambda data: (data or {}).get(f"{scope}.round") or secrets.token_hex(8))
            manifest = merge(manifest, {"spec": {"template": {"metadata": {"annotations": {ROUND: this_round}}}}})
        job = self._jobs[scope] = pulumi.CustomResource("kubernetes:batch/v1:Job", name, manifest, options)
        return job

    def announce(self, titles: Mapping[str, str], releases: Mapping[str, pulumi.Output[Any]]) -> None:
        """`titles` names each scope, and `releases` holds each release's status."""
        after = self._read("after", self._options.merge(pulumi.ResourceOptions(depends_on=list(self._jobs.values()))))
        jobs = {scope: getattr(job, "metadata") for scope, job in self._jobs.items()}  # noqa: B009 - untyped resources
        pulumi.Output.all(after, jobs, dict(releases)).apply(
            lambda found: _announce(titles, found[0] or {}, *found[1:])
        )


def _announce(titles: Mapping[str, str], results: Values, jobs: Values, releases: Values) -> None:
    errors = [
        f"Helm says that release {status['name']} is {status['status']}, and deployed is required. Run "
        "`gpufleet doctor` for the way out."
        for status in releases.values()
        if dig(status, "status", "deployed") != "deployed"
    ]
    # Under Pulumi's mocks no Job exists, and so it has no UID.
    for scope, uid in ((scope, uid) for scope, metadata in jobs.items() if (uid := dig(metadata, "uid"))):
        verdict, title = json.loads(results.get(f"{scope}.verdict", "{}")), titles[scope]
        if verdict.get("job") != uid:
            errors.append(
                f"{title}Job {NAMESPACE}/check-{scope} left no verdict, which is no pass. Run `pulumi up` again."
            )
            continue
        errors += [f"{title}{line}." for line in verdict["errors"]]
        for line in verdict["warnings"]:
            pulumi.log.warn(f"{title}{line}.")
        if title and verdict["counts"] and not verdict["errors"]:
            pulumi.log.info(
                f"{title}{verdict['counts'].get('pass', 0)} of {sum(verdict['counts'].values())} nodes passed "
                "validation."
            )
    if errors:
        raise pulumi.RunError(
            "Validation failed. Everything is deployed, and the next `up` checks again:\n" + "\n".join(errors)
        )
