"""`rayform slurm`."""

from pathlib import Path

from rayform.checks import checked_spec
from rayform.project import Project
from rayform.render.model import Contents
from rayform.spec import ClusterSpec, Document, Problem


def read_slurm_spec(path: Path) -> tuple[ClusterSpec, Contents]:
    document = Document.read(path)
    spec, contents = checked_spec(document, Project.around(path))
    if not spec.slurm:
        raise document.error([Problem((spec.target,), "this command is for a spec with the slurm target")])
    return spec, contents
