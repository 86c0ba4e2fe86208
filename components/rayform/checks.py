"""Loads a spec with every check: its own, its target's, and those on the project's files."""

from collections.abc import Iterator

from rayform.project import Project
from rayform.render.commands import DEFAULT_PYTHON, check_lengths
from rayform.render.config import launcher_ray_version
from rayform.render.images import check_images
from rayform.render.model import Contents
from rayform.spec import ClusterSpec, Document, Problem, load_spec
from rayform.spec.load import Check
from rayform.targets import check_offline


def checked_spec(
    document: Document, project: Project, target_check: Check = check_offline
) -> tuple[ClusterSpec, Contents]:
    ray_version, contents = launcher_ray_version(), Contents()

    def check(spec: ClusterSpec) -> Iterator[Problem]:
        nonlocal contents
        contents, problems = project.read(spec, ray_version)
        yield from target_check(spec)
        yield from problems
        yield from check_images(spec, ray_version, DEFAULT_PYTHON)
        yield from check_lengths(spec)

    return load_spec(document, check), contents
