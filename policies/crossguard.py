"""The rules as a CrossGuard pack."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pulumi_policy as policy
from pulumi_policy.proxy import UnknownValueError

from ..config.findings import Finding, has_errors
from ..config.parsing import parse_config
from ..config.resolve import resolve
from ..config.values import Unknown, UnknownValue, plain
from . import RULES, Rule, Scene, recognition
from .scene import ChartUse, ObjectUse

CONTEXT_POLICY = "cluster-context"
_OURS = "gpufleet:"
_NO_OWNER = ""


def _with_unknowns(data: Any) -> Any:
    """Plain data from Pulumi's proxies, which raise on an unknown value and so would end the policy as a pass."""

    def child(key: Any) -> Any:
        try:
            return _with_unknowns(data[key])
        except UnknownValueError:
            return Unknown()

    if isinstance(data, Mapping):
        return {key: child(key) for key in data}
    if isinstance(data, Sequence) and not isinstance(data, str):
        return [child(index) for index in range(len(data))]
    return plain(data)


class _Program:
    """What the pack has seen of one program. Stack policies get outputs only, so the inputs are kept here."""

    def __init__(self) -> None:
        self._contexts: dict[str, Scene] = {}
        self._subjects: dict[str, tuple[str, ChartUse | ObjectUse]] = {}
        self._seen: set[str] = set()

    def take_configured_context(self, args: policy.ResourceValidationArgs, report: policy.ReportViolation) -> None:
        cluster = args.get_config().get("cluster")
        if cluster and _NO_OWNER not in self._contexts:
            self._contexts[_NO_OWNER], findings = _context(plain(cluster), {})
            _report(findings, report)

    def scene_of(self, args: policy.ResourceValidationArgs) -> Scene:
        if args.urn not in self._seen:
            self._note(args)
            self._seen.add(args.urn)
        if args.urn not in self._subjects:
            return Scene()
        owner, subject = self._subjects[args.urn]
        return self._scene(owner, [subject])

    def scenes(self) -> list[Scene]:
        by_owner: dict[str, list[ChartUse | ObjectUse]] = {self._effective(owner): [] for owner in self._contexts}
        for owner, subject in self._subjects.values():
            by_owner.setdefault(self._effective(owner), []).append(subject)
        return [self._scene(owner, subjects) for owner, subjects in by_owner.items()]

    def _note(self, args: policy.ResourceValidationArgs) -> None:
        props = _with_unknowns(args.props)
        if args.resource_type.startswith(_OURS) and "cluster" in props:
            self._contexts[args.name], _ = _context(props["cluster"], props.get("nodeLabels", {}))
        # Our resources are named after the component that holds the context, and are below it.
        ours = _OURS in args.urn.split("::")[2]
        owner = max(
            (name for name in self._contexts if ours and args.name.startswith(f"{name}-")), key=len, default=_NO_OWNER
        )
        subject = recognition.subject(args.resource_type, args.name, props, ours)
        if subject:
            self._subjects[args.urn] = (owner, subject)

    def _effective(self, owner: str) -> str:
        """Components of one cluster are judged together, and hand-written resources with a program's only cluster."""
        clusters = {name: scene.facts.config.name for name, scene in self._contexts.items() if scene.facts}
        if owner not in clusters and len(set(clusters.values())) != 1:
            return owner
        wanted = clusters.get(owner) or next(iter(clusters.values()))
        return max(name for name, cluster in clusters.items() if cluster == wanted)

    def _scene(self, owner: str, subjects: Sequence[ChartUse | ObjectUse]) -> Scene:
        return replace(
            self._contexts.get(self._effective(owner), Scene()),
            releases=[subject for subject in subjects if isinstance(subject, ChartUse)],
            objects=[subject for subject in subjects if isinstance(subject, ObjectUse)],
        )


def _context(cluster: Any, node_labels: Any) -> tuple[Scene, list[Finding]]:
    config, findings = parse_config(cluster)
    if config is None or has_errors(findings):
        return Scene(), findings
    facts, findings = resolve(config)
    return Scene(facts=facts, node_labels=node_labels), findings


def _report(findings: Iterable[Finding], report: policy.ReportViolation) -> None:
    # A mandatory policy cannot warn. The program prints the warnings.
    for finding in findings:
        if finding.severity == "error":
            report(finding.message, None)


def _policy(rule: Rule, program: _Program) -> policy.Policy:
    summary = rule.description.partition("\n\n")[0].replace("\n", " ")

    def on_resource(args: policy.ResourceValidationArgs, report: policy.ReportViolation) -> None:
        try:
            _report(rule.apply(program.scene_of(args)), report)
        except UnknownValue:
            report("The chart is not known until `up`, so it cannot be checked. Make it a plain value.", None)

    def on_stack(_: policy.StackValidationArgs, report: policy.ReportViolation) -> None:
        _report(dict.fromkeys(finding for scene in program.scenes() for finding in rule.apply(scene)), report)

    if rule.whole_cluster:
        return policy.StackValidationPolicy(rule.name, summary, on_stack)
    return policy.ResourceValidationPolicy(rule.name, summary, on_resource)


def serve() -> None:
    """Never returns."""
    program = _Program()
    context = policy.ResourceValidationPolicy(
        CONTEXT_POLICY,
        "Tells the rules about the pools of a program that does not use gpufleet's components.",
        program.take_configured_context,
        config_schema=policy.PolicyConfigSchema(properties={"cluster": {"type": "object"}}),
    )
    policies = [context, *(_policy(rule, program) for rule in RULES)]
    policy.PolicyPack("gpufleet", policies, enforcement_level=policy.EnforcementLevel.MANDATORY)
