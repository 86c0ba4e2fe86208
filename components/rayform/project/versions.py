"""Chooses the nodes' Ray and Python from all that has a say in them."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from rayform.core.versions import (
    DEFAULT_PYTHON,
    OLDEST_RAY,
    WITH_WHEELS,
    Versions,
    launcher_ray_version,
    minor_of,
    newest_ray,
)
from rayform.project.requirements import Listed, applying
from rayform.project.uv_project import UvProjectFiles
from rayform.render.images import tagged_versions
from rayform.spec import HEAD, ClusterSpec, Finding, Key
from rayform.spec.findings import dotted

_PROJECT: Key = ("software", "project")


@dataclass(frozen=True)
class _Pin:
    key: Key
    specifier: str


def choose(spec: ClusterSpec, listed: Listed, project: UvProjectFiles | None) -> tuple[Versions, list[Finding]]:
    """`listed` has the requirements of all groups."""
    findings: list[Finding] = []
    python, chosen_by = _python(spec, project)
    on_nodes = python or (platform.python_version() if spec.settings.USES_THE_LAUNCHERS_PYTHON else "")
    if project and on_nodes and not project.allows(on_nodes):
        cause = f"needs Python {project.requires_python}, but the nodes have {on_nodes}"
        findings.append(Finding(_PROJECT, cause, "change one of the two"))

    pins = list(_pins(spec, listed, project, on_nodes or DEFAULT_PYTHON, findings))
    agreed: list[_Pin] = []
    for pin in pins:
        if problem := _problem_with(pin, agreed, spec):
            findings.append(problem)
        else:
            agreed.append(pin)
    allowed = [pin.specifier for pin in agreed]
    wheels = WITH_WHEELS.get(minor_of(on_nodes), "")
    # A range leaves the choice to us. With no word on Ray at all, an old Python does not silently bring an old Ray.
    ray = (newest_ray(*allowed, wheels) if any(allowed) else None) or newest_ray(*allowed) or launcher_ray_version()
    if not SpecifierSet(wheels).contains(ray, prereleases=True) and not findings:
        fix = f"use Ray {newest_ray(wheels)} with it (software.ray), or Python {DEFAULT_PYTHON} with this Ray"
        findings.append(Finding(chosen_by, f"Ray {ray} has no wheel for Python {minor_of(on_nodes)}", fix))
    exact = spec.settings.USES_THE_LAUNCHERS_PYTHON
    rays = [f"=={ray}"] if exact else [*allowed, wheels, f"<={launcher_ray_version()}"]
    return Versions(ray, ",".join(filter(None, rays)), python), findings


def _python(spec: ClusterSpec, project: UvProjectFiles | None) -> tuple[str, Key]:
    if spec.software.python:
        return spec.software.python, ("software", "python")
    if spec.settings.USES_THE_LAUNCHERS_PYTHON or spec.slurm:
        return "", ("software", "ray")
    if spec.software_of(HEAD).image:
        tagged = ((key, each.python) for key, each in tagged_versions(spec).items() if each.python)
        key, python = next(tagged, (("software", "image"), ""))
        return python, key
    return (project.python() if project else DEFAULT_PYTHON), _PROJECT


def _pins(
    spec: ClusterSpec, listed: Listed, project: UvProjectFiles | None, python: str, findings: list[Finding]
) -> Iterator[_Pin]:
    if wanted := spec.software.ray:
        yield _Pin(("software", "ray"), f"=={wanted}" + ".*" * (wanted.count(".") == 1))
    if project:
        yield _Pin(_PROJECT, project.rays(python))
    for key, tagged in tagged_versions(spec).items():
        if tagged.ray:
            yield _Pin(key, f"=={tagged.ray}")
    for key, requirement in applying(listed, python):
        if canonicalize_name(requirement.name) != "ray":
            continue
        if requirement.url:
            findings.append(Finding(key, "takes Ray from a URL, so its version is not known", "name a version"))
        else:
            yield _Pin(key, str(requirement.specifier))


def _problem_with(pin: _Pin, agreed: list[_Pin], spec: ClusterSpec) -> Finding | None:
    launcher = launcher_ray_version()
    if spec.slurm and not SpecifierSet(pin.specifier).contains(launcher, prereleases=True):
        return Finding(pin.key, f"ray{pin.specifier} rules out Ray {launcher}, which a Slurm job needs", "drop the pin")
    if not newest_ray(pin.specifier):
        cause = f"asks for ray{pin.specifier}, but nodes can have the releases from {OLDEST_RAY} to {launcher}"
        return Finding(pin.key, cause, "choose one of those")
    if newest_ray(pin.specifier, *(each.specifier for each in agreed)):
        return None
    other = next((each for each in agreed if not newest_ray(pin.specifier, each.specifier)), agreed[-1])
    cause = f"asks for ray{pin.specifier}, but {dotted(other.key)} asks for ray{other.specifier}"
    return Finding(pin.key, cause, "all nodes need the same Ray, so change or drop one of the two")
