"""Container images."""

import re
from collections.abc import Iterator
from typing import Any

from ..config.findings import shown
from ..config.values import known, walk
from .placement import containers
from .rule import Violation, rule
from .scene import ObjectUse, Scene

# The operator's defaults for these are `latest`.
_FLOATING_BY_DEFAULT = {
    "spec.devicePlugin.devicePluginImage": "spec.devicePlugin.enableDevicePlugin",
    "spec.devicePlugin.nodeLabellerImage": "spec.devicePlugin.enableNodeLabeller",
}


def images_of(item: ObjectUse) -> Iterator[tuple[str, Any]]:
    """Each full image reference in an object, with what it is for."""
    for template in item.pod_templates():
        # A container without an image only adds to another template's.
        yield from (
            (f"container {entry.get('name')}", known(entry["image"]))
            for entry in containers(template["spec"])
            if "image" in entry
        )
    if item.kind in ("DeviceConfig", "NetworkConfig"):
        for path, value in walk(item.get("spec")):
            # KMM adds the driver's tag.
            if (
                path
                and re.search(r"(^i|I)mage$", str(path[-1]))
                and path[0] != "driver"
                and path[-1] != "configMapImage"
            ):
                yield ".".join(map(str, path)), known(value)


def is_pinned(image: Any) -> bool:
    name, _, digest = str(image).partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return bool(digest) or (bool(tag) and not re.search(r"(^|-)latest$", tag))


@rule("pinned-images")
def pinned_images(scene: Scene) -> Iterator[Violation]:
    """An image without a fixed tag changes when a pod restarts, so nodes of one pool drift apart unseen.

    No `latest` and no missing tag: in containers, init containers, AMD's operands and chart values.
    """
    for item in scene.objects:
        found = list(images_of(item))
        if item.kind == "DeviceConfig":
            found += [
                (path, "latest")
                for path, switch in _FLOATING_BY_DEFAULT.items()
                if item.get(switch, True) and not item.get(path)
            ]
        for what, image in found:
            if not is_pinned(image):
                yield Violation(
                    item.id,
                    f"{what} of {item.id} has the image {shown(image)}. Give it a fixed tag or a digest.",
                    scene.key_for(item),
                )
    for release in scene.releases:
        for path, value in walk(release.values):
            names_image = path and re.search(r"(?i)(tag|image|version)$", str(path[-1]))
            if names_image and isinstance(value, str) and re.search(r"(^|[:-])latest$", value):
                yield Violation(release.id, f"Found {shown(value)}. Write a fixed tag.", release.key("values", *path))
