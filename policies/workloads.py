"""Pods that use GPUs."""

import posixpath
import re
from collections.abc import Iterator

from ..config import scheduling
from ..config.values import as_map, dig, maps_in
from .placement import containers, narrows, pod_terms
from .rule import Violation, rule
from .scene import Scene


@rule("gpu-workload-placement")
def placed_on_a_pool(scene: Scene) -> Iterator[Violation]:
    """A GPU pod that selects no pool lands on any model of card, and one that lacks a toleration waits for ever.

    It needs a selector or a required affinity for a pool of its vendor, and a toleration for each of that pool's
    taints. The stack's `pools` output has both.
    """
    for item in scene.objects:
        for template in item.pod_templates:
            pod = template["spec"]
            asked = [
                name
                for entry in containers(pod)
                for kind in ("limits", "requests")
                for name in as_map(dig(entry, ("resources", kind)))
            ]
            vendor = next(
                (found[1] for name in asked if (found := re.match(r"(nvidia|amd)\.com/(gpu|mig-)", name))), None
            )
            if vendor is None:
                continue
            selector, terms = as_map(dig(pod, "nodeSelector")), pod_terms(pod)
            covered = {pool.name for pool in scene.covered_by(selector, terms)}
            pools = [
                pool for pool in scene.of(vendor) if pool.name in covered or scheduling.selects(pool.selector, selector)
            ]
            if not narrows(selector, terms) or (scene.facts and not pools):
                example = next((f" such as {scheduling.selector_text(pool.selector)}" for pool in scene.of(vendor)), "")
                text = (
                    f"{item.id} asks for {vendor} GPUs and selects no pool of them. Give it a pool's "
                    f"nodeSelector{example}."
                )
                yield Violation(item.id, text, scene.key_for(item))
                continue
            lacking = [
                [taint for taint in pool.taints if taint.repels and not taint.tolerated_by(dig(pod, "tolerations"))]
                for pool in pools
            ]
            if pools and all(lacking):
                text = (
                    f"{item.id} does not tolerate {lacking[0][0]} of pool {pools[0].name}, so it would stay "
                    "Pending. Add the toleration."
                )
                yield Violation(item.id, text, scene.key_for(item))


@rule("no-host-infiniband")
def no_host_infiniband(scene: Scene) -> Iterator[Violation]:
    """A pod that mounts the host's /dev/infiniband gets every RDMA device, past the plugin that shares them out.

    Request the fabric's resource instead, such as `rdma/ib`, `vpc.amazonaws.com/efa` or `amd.com/nic`.
    """
    for item in scene.objects:
        for volume in (volume for template in item.pod_templates for volume in maps_in(dig(template, "spec.volumes"))):
            path = posixpath.normpath(f"/{dig(volume, 'hostPath.path', '')}").lstrip("/")
            if f"{path}/".startswith("dev/infiniband/"):
                text = f"{item.id} mounts the host's /dev/infiniband. Request the fabric's resource instead."
                yield Violation(item.id, text, scene.key_for(item))
