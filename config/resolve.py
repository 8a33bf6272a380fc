"""Hold a whole config against the catalog."""

from collections.abc import Iterator

from . import tables
from .facts import Facts
from .findings import Finding, choose_from, shown
from .resolve_pool import resolve_pool
from .schema import ClusterConfig


def resolve(config: ClusterConfig) -> tuple[Facts, list[Finding]]:
    """The facts of the pools that make sense, and the problems of the rest."""
    resolved = [resolve_pool(config, name) for name in sorted(config.pools)]
    facts = Facts(config, tuple(pool for pool, _ in resolved if pool))
    findings = [finding for _, found in resolved for finding in found]
    return facts, [*_unknown_names(config), *_region(facts), *findings, *_addons_fit(facts)]


def eks_registry(config: ClusterConfig) -> str | None:
    return (tables.table("eks_registries") | config.catalog.eks_registries).get(config.region)


def _unknown_names(config: ClusterConfig) -> Iterator[Finding]:
    charts = tables.charts()
    addons = [key for key, row in charts.items() if row.addon]
    accelerators = tables.accelerators() | config.catalog.accelerators
    references = [
        *(("add-on", name, addons, ("addons", index)) for index, name in enumerate(config.addons)),
        *(("chart", name, charts, ("charts", name)) for name in config.charts),
        *(("image", name, tables.table("images"), ("images", name)) for name in config.images),
        *(("pool", name, config.pools, ("system", "pools", index)) for index, name in enumerate(config.system.pools)),
        *(
            ("accelerator", row.accelerator, accelerators, ("catalog", "machines", name, "accelerator"))
            for name, row in config.catalog.machines.items()
        ),
        *(
            ("chart", name, charts, ("catalog", "floors", index, "charts", name))
            for index, floor in enumerate(config.catalog.floors)
            for name in floor.charts
        ),
    ]
    for kind, name, known, key in references:
        if name not in known:
            yield Finding("unknown-name", f"Unknown {kind} {shown(name)}. {choose_from(name, known)}", key)


def _region(facts: Facts) -> Iterator[Finding]:
    config = facts.config
    if config.platform != "eks":
        return
    if config.region is None:
        yield Finding("invalid-config", "This key is required on eks. Add it, such as region: us-east-1.", ("region",))
    elif eks_registry(config) is None:
        text = (
            f"Unknown AWS region {shown(config.region)}. {choose_from(config.region, tables.table('eks_registries'))}"
        )
        yield Finding("unknown-name", f"{text} A new region goes under catalog.eksRegistries.", ("region",))


def _addons_fit(facts: Facts) -> Iterator[Finding]:
    if len(facts.pools) < len(facts.config.pools):
        return
    for index, name in enumerate(facts.config.addons):
        row = tables.charts().get(name)
        if row and not any(pool.matches(row.only) for pool in facts.pools):
            needs = " and ".join(f"{trait} {' or '.join(values)}" for trait, values in row.only if values)
            yield Finding("impossible-mix", f"{name} needs a pool with {needs}. Remove it.", ("addons", index))
