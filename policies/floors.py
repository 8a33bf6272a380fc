"""The least versions of charts, Kubernetes and drivers."""

from collections.abc import Iterator

from ..config import tables, versions
from ..config.catalog_rows import Floor
from ..config.facts import PoolFacts
from ..config.findings import shown
from .rule import Violation, rule
from .scene import Scene


def _owner(pool: PoolFacts | None, floor: Floor) -> str:
    return f"pool {pool.name} ({floor.why})" if pool else floor.why


@rule("operator-version-floor")
def chart_floors(scene: Scene) -> Iterator[Violation]:
    """A chart older than its GPUs installs cleanly and then leaves them dark.

    Each operator and plugin must be at least the version that every pool needs. Raise the chart's `version`.
    """
    general = [(None, floor) for floor in tables.floors() if floor.when.model_fields_set <= {"vendor"}]
    floors = [*(scene.facts.floors if scene.facts else ()), *general]
    for release in scene.releases:
        holding = [(pool, floor) for pool, floor in floors if release.chart in floor.charts]
        if not holding:
            continue
        pool, floor = max(holding, key=lambda entry: versions.parse(entry[1].charts[release.chart]))
        least, found = floor.charts[release.chart], versions.try_parse(release.version)
        if found is None or found < versions.parse(least):
            yield Violation(
                release.id,
                f"{release.chart} is {release.version or 'not pinned'}, but {_owner(pool, floor)} needs "
                f"{least} or later. "
                f'Write a version such as "{tables.charts()[release.chart].version}".',
                release.key("version"),
            )


@rule("kubernetes-version-floor", whole_cluster=True)
def kubernetes_floors(scene: Scene) -> Iterator[Violation]:
    """Some machines and features need a least Kubernetes version, on GKE down to the patch and build.

    Upgrade the cluster, then write its full version under `kubernetes`.
    """
    if scene.facts is None:
        return
    found = scene.facts.config.kubernetes
    unmet = [
        entry for entry in scene.facts.floors if entry[1].kubernetes and not versions.meets(found, entry[1].kubernetes)
    ]
    if not unmet:
        return

    def next_step(floor: Floor) -> str:
        return min(
            (least for least in floor.kubernetes if versions.parse(least) > versions.parse(found)), key=versions.parse
        )

    pool, floor = max(unmet, key=lambda entry: versions.parse(next_step(entry[1])))
    by_line = f" (by minor version: {', '.join(floor.kubernetes)})" if len(floor.kubernetes) > 1 else ""
    yield Violation(
        pool.name,
        f"Found {found}, but {_owner(pool, floor)} needs Kubernetes {next_step(floor)} or later{by_line}. "
        "Upgrade the cluster, and write its full version here.",
        ("kubernetes",),
    )


@rule("driver-version-floor", whole_cluster=True)
def driver_floors(scene: Scene) -> Iterator[Violation]:
    """A driver that is older than the GPU does not recognise it.

    The version in a pool's `driver`, and in any NVIDIADriver or DeviceConfig for it, must meet the GPU's floor.
    """
    stated = [(pool, pool.spec.driver.version, pool.key("driver", "version")) for pool in scene.pools]
    for item in scene.kinds("NVIDIADriver", "DeviceConfig"):
        selector, version = (
            ("nodeSelector", "version") if item.kind == "NVIDIADriver" else ("selector", "driver.version")
        )
        for pool in scene.covered_by(item.get(f"spec.{selector}")):
            stated.append((pool, item.get(f"spec.{version}"), scene.key_for(item, pool, "driver.version")))
    for pool, version, key in stated:
        floor = scene.facts.least_driver(pool) if scene.facts else None
        # AMD's own spellings are another rule's business.
        found = versions.try_parse(version)
        if version is None or floor is None or (found is None and pool.vendor == "amd"):
            continue
        if found is None or found < versions.parse(floor.driver or ""):
            usual = tables.image(f"{pool.vendor}-driver").tag
            text = (
                f"Found driver {shown(version)}, but {_owner(pool, floor)} needs {floor.driver} or later. "
                f'Write one such as "{usual}".'
            )
            yield Violation(pool.name, text, key)
