"""Loads a spec with every check: its own, its target's, and those on the project's files."""

from collections.abc import Iterator

from rayform.core.plan import Contents
from rayform.core.versions import DEFAULT_PYTHON, launcher_ray_version
from rayform.project import Project
from rayform.render.images import check_images
from rayform.render.node_commands import check_lengths
from rayform.spec import ClusterSpec, Document, Finding, load_spec
from rayform.spec.load import Check


def checked_spec(document: Document, project: Project, target_check: Check) -> tuple[ClusterSpec, Contents]:
    ray_version, contents = launcher_ray_version(), Contents()

    def check(spec: ClusterSpec) -> Iterator[Finding]:
        nonlocal contents
        contents, findings = project.read(spec, ray_version)
        yield from target_check(spec)
        yield from findings
        yield from check_images(spec, ray_version, DEFAULT_PYTHON)
        yield from check_lengths(spec)

    return load_spec(document, check), contents
