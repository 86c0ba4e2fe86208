"""Loads a spec with every check: its own, its target's, and those on the project's files."""

from collections.abc import Iterator

from rayform.core.plan import Contents
from rayform.project import Project
from rayform.project.software_checks import check_software
from rayform.render.images import check_images
from rayform.spec import ClusterSpec, Document, Finding, load_spec
from rayform.spec.load import Check, Warn


def checked_spec(
    document: Document, project: Project, target_check: Check, warn: Warn = lambda _: None
) -> tuple[ClusterSpec, Contents]:
    contents = Contents()

    def check(spec: ClusterSpec) -> Iterator[Finding]:
        nonlocal contents
        contents, findings = project.read(spec)
        yield from target_check(spec)
        yield from findings
        yield from check_images(spec, contents.versions)
        yield from check_software(spec, contents.versions.ray)

    return load_spec(document, check, warn), contents
