"""Turn a checked Plan into Pulumi resources."""

from collections.abc import Collection, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes

from ..config.findings import Finding, Refused
from ..config.plan import KubeObject, Release
from ..config.values import Values, merge, plain
from . import handover
from .planning import Planned, plan_config

_RELEASE_TIMEOUT_SECONDS = 900
_KEPT_REVISIONS = 10


def refusal(findings: Collection[Finding]) -> pulumi.RunError:
    """Pulumi prints this kind of error without a traceback."""
    return pulumi.RunError("gpufleet refused the stack, and changed nothing:\n" + "\n".join(map(str, findings)))


class Deployment:
    def __init__(
        self, name: str, config: Any, kubeconfig: pulumi.Input[str] | None, opts: pulumi.ResourceOptions | None
    ) -> None:
        planned = config if isinstance(config, Planned) else plan_config(plain(config))
        try:
            self.facts = planned.accepted()
        except Refused as refused:
            raise refusal(refused.findings) from None
        self.name, self.plan, self.config = name, planned.plan, self.facts.config
        self.resources: dict[str, pulumi.Resource] = {}
        self._kubeconfig, self._opts = kubeconfig, opts or pulumi.ResourceOptions()
        for finding in self.plan.findings:
            pulumi.log.warn(f"[{finding.rule}] {finding.message}")

    def context(self) -> Values:
        """The component's inputs, from which the policy pack learns the pools."""
        cluster = self.config.model_dump(
            mode="json", by_alias=True, exclude_unset=True, exclude={"context", "charts_dir"}
        )
        return {"cluster": cluster, "nodeLabels": self.plan.node_labels}

    def installed(self, parts: Collection[str]) -> dict[str, Values]:
        return {
            release.name: {"chart": release.chart, "version": release.version, "namespace": release.namespace}
            for release in self.plan.releases
            if release.component in parts
        }

    def create(self, owner: pulumi.ComponentResource, components: Mapping[str, pulumi.Resource]) -> None:
        provider = self._provider(owner)

        def options(item: Release | KubeObject) -> pulumi.ResourceOptions:
            after = [self.resources[name] for name in item.after if name in self.resources]
            own = pulumi.ResourceOptions(parent=components[item.component], provider=provider, depends_on=after)
            return own.merge(pulumi.ResourceOptions(depends_on=self._opts.depends_on))

        for step in self.plan.steps():
            for item in step:
                if item.component in components:
                    name = f"{self.name}-{item.id}"
                    make = self._release if isinstance(item, Release) else self._object
                    self.resources[item.id] = make(name, item, options(item))  # type: ignore[arg-type]
        existing = {
            f"{self.name}-{item.id}": options(item) for item in self.plan.existing if item.component in components
        }
        handover.hand_over(f"gpufleet:{type(owner).__name__}:{self.name}", existing)

    def _provider(self, owner: pulumi.ComponentResource) -> pulumi.ProviderResource:
        given = owner.get_provider("kubernetes:core/v1:Namespace")
        if given is not None and self._kubeconfig is None:
            return given
        if self._kubeconfig is None and not self.config.context:
            text = (
                "`up` never uses the current kubectl context. Write the name of the cluster's own, "
                "from `kubectl config get-contexts`, or pass a kubeconfig to the component."
            )
            raise refusal([Finding("invalid-config", text, ("context",))])
        # Not the SDK's Provider class: it copies $KUBECONFIG into state, which then differs between machines.
        settings = {
            "context": self.config.context,
            "kubeconfig": None if self._kubeconfig is None else pulumi.Output.secret(self._kubeconfig),
            "clusterIdentifier": self.config.name,
            "enableServerSideApply": "true",
            "enableConfigMapMutable": "true",
            "enableSecretMutable": "true",
        }
        options = pulumi.ResourceOptions(parent=owner, version=version("pulumi-kubernetes"))
        return pulumi.ProviderResource("kubernetes", self.name, settings, options)

    def _release(self, name: str, release: Release, options: pulumi.ResourceOptions) -> pulumi.Resource:
        chart, repo = release.source
        if self.config.charts_dir:
            chart, repo = f"{self.config.charts_dir.rstrip('/')}/{release.chart}-{release.version}.tgz", None
            if not Path(chart).is_file():
                raise refusal([Finding("invalid-config", f"There is no {chart}. Put the chart there.", ("chartsDir",))])
        return kubernetes.helm.v3.Release(
            name,
            name=release.name,
            namespace=release.namespace,
            chart=chart,
            repository_opts=kubernetes.helm.v3.RepositoryOptsArgs(repo=repo) if repo else None,
            version=release.version,
            values=release.values,
            reset_values=True,
            timeout=_RELEASE_TIMEOUT_SECONDS,
            max_history=_KEPT_REVISIONS,
            opts=options,
        )

    def _object(self, name: str, item: KubeObject, options: pulumi.ResourceOptions) -> pulumi.Resource:
        manifest = item.manifest
        group_version = manifest["apiVersion"] if "/" in manifest["apiVersion"] else f"core/{manifest['apiVersion']}"
        token = f"kubernetes:{group_version}:{manifest['kind']}"
        if item.shared:
            # A patch creates what is missing, accepts what is there, and deletes nothing.
            token += "Patch"
            if "spec" in manifest:
                manifest = merge(manifest, {"metadata": {"annotations": {"pulumi.com/patchForce": "true"}}})
                options = options.merge(pulumi.ResourceOptions(retain_on_delete=True))
        return pulumi.CustomResource(token, name, manifest, options)
