"""`rayform render`."""

from pathlib import Path

from rayform.checks import checked_spec
from rayform.project import Project
from rayform.render.names import cluster_name
from rayform.spec import Document
from rayform.targets import config_module


def render_spec(path: Path, stack: str | None) -> str:
    spec, contents = checked_spec(Document.read(path).for_stack(stack), Project.around(path))
    cluster = cluster_name(spec.name, stack or "example")
    return config_module(spec.target).render(spec, cluster, contents)
