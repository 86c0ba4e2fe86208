"""What the name of one of Ray's own container images says about its Ray and its Python."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rayform.core.versions import DEFAULT_PYTHON, Versions, minor_of
from rayform.spec import ClusterSpec, Finding, Key, group_key

_RAYS_OWN = re.compile(
    r"(?:(?:index\.)?docker\.io/)?rayproject/(?P<repository>ray|ray-ml|ray-llm)"
    r"(?::(?P<ray>\d+\.\d+\.\d+)?[^-@]*(?:-py3(?P<minor>\d+))?(?P<platform>[^@]*))?(?P<digest>@.+)?"
)


@dataclass(frozen=True)
class Tagged:
    repository: str
    ray: str
    python: str
    platform: str
    has_digest: bool


def tagged_versions(spec: ClusterSpec) -> dict[Key, Tagged]:
    return {
        key: Tagged(
            found["repository"],
            "" if found["repository"] == "ray-ml" else found["ray"] or "",
            f"3.{found['minor']}" if found["minor"] else "",
            found["platform"] or "",
            bool(found["digest"]),
        )
        for key, image in _images(spec).items()
        if (found := _RAYS_OWN.fullmatch(image))
    }


def check_images(spec: ClusterSpec, versions: Versions) -> Iterator[Finding]:
    images, python = _images(spec), minor_of(versions.python or DEFAULT_PYTHON)

    def suggestion(repository: str = "ray", platform: str = "") -> str:
        return f"rayproject/{repository}:{versions.ray}-py{python.replace('.', '')}{platform or '-cpu'}"

    for key, tag in tagged_versions(spec).items():
        if tag.repository == "ray-ml":
            cause = "ray-ml is no longer built (add its libraries with pip)"
        elif tag.has_digest and not tag.ray:
            continue
        elif not tag.ray:
            cause = "this tag floats, so nodes could get different Rays"
        elif not tag.python:
            cause = "does not name its Python"
        elif tag.python != python:
            cause = f"holds Python {tag.python}, but the cluster uses {python}"
        else:
            continue
        yield Finding(key, cause, f"use {suggestion(tag.repository.replace('-ml', ''), tag.platform)}")

    if images and not all(spec.software_of(name).image for name in spec.groups):
        cause = "Ray runs all nodes in containers or none, and some groups have no image"
        yield Finding(("software", "image"), cause, f"set one here, such as {suggestion()}")
    for key, part in [(("software",), spec.software), *((group_key(n), g) for n, g in spec.groups.items())]:
        if part.run_options and not images:
            yield Finding((*key, "run_options"), "has no effect without a container", "set image, or remove it")


def _images(spec: ClusterSpec) -> dict[Key, str]:
    named: dict[Key, str | None] = {("software", "image"): spec.software.image}
    named |= {group_key(name, "image"): group.image for name, group in spec.groups.items()}
    return {key: image for key, image in named.items() if image}
