"""Container images that can be seen, from the name alone, to hold the wrong Ray or Python."""

import re
from collections.abc import Iterator

from rayform.spec import ClusterSpec, Finding, Key, group_key

_RAYS_OWN = re.compile(r"(?:(?:index\.)?docker\.io/)?rayproject/(ray|ray-ml|ray-llm)(?::([^@]+))?(@.+)?")
_TAG = re.compile(r"(?P<ray>[^-]*)(?:-py3(?P<minor>\d+))?(?P<platform>.*)")


def tagged_python(image: str) -> str | None:
    """The Python of one of Ray's own images."""
    found = _RAYS_OWN.fullmatch(image)
    tag = _TAG.fullmatch(found[2] or "") if found else None
    return f"3.{tag['minor']}" if tag and tag["minor"] else None


def check_images(spec: ClusterSpec, ray_version: str, default_python: str) -> Iterator[Finding]:
    named: dict[Key, str | None] = {("software", "image"): spec.software.image}
    named |= {group_key(name, "image"): group.image for name, group in spec.groups.items()}
    images = {key: image for key, image in named.items() if image}
    own = {key: found for key, image in images.items() if (found := _RAYS_OWN.fullmatch(image))}
    tags = {key: tag for key, found in own.items() if (tag := _TAG.fullmatch(found[2] or ""))}
    tagged = list(filter(None, map(tagged_python, images.values())))
    python = ".".join((spec.software.python or next(iter(tagged), default_python)).split(".")[:2])

    def suggestion(repository: str = "ray", platform: str = "") -> str:
        return f"rayproject/{repository}:{ray_version}-py{python.replace('.', '')}{platform or '-cpu'}"

    for key, tag in tags.items():
        repository, digest = own[key][1], own[key][3]
        if repository == "ray-ml":
            cause = "ray-ml is no longer built (add its libraries with pip)"
        elif digest and not re.match(r"\d", tag["ray"]):
            continue
        elif not re.match(r"\d+\.\d+\.\d+", tag["ray"]):
            cause = "this tag floats, so nodes could get different Rays"
        elif tag["ray"].split(".")[:3] != ray_version.split(".")[:3]:
            cause = f"holds Ray {tag['ray']}, but the launcher has {ray_version}"
        elif not tag["minor"]:
            cause = "does not name its Python"
        elif f"3.{tag['minor']}" != python:
            cause = f"holds Python 3.{tag['minor']}, but the cluster uses {python}"
        else:
            continue
        yield Finding(key, cause, f"use {suggestion(repository.replace('-ml', ''), tag['platform'])}")

    if images and not all(spec.software_of(name).image for name in spec.groups):
        cause = "Ray runs all nodes in containers or none, and some groups have no image"
        yield Finding(("software", "image"), cause, f"set one here, such as {suggestion()}")
    for key, part in [(("software",), spec.software), *((group_key(n), g) for n, g in spec.groups.items())]:
        if part.run_options and not images:
            yield Finding((*key, "run_options"), "has no effect without a container", "set image, or remove it")
