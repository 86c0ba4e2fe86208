"""`rayform slurm shell` and `rayform slurm build-image`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from rayform.cli.options import FILE, WITH_A_COMMAND, checked_command

if TYPE_CHECKING:
    from rayform.core.plan import Contents
    from rayform.spec import ClusterSpec


@click.group()
def slurm() -> None:
    """Ray inside a Slurm job, from a login node and with no Pulumi."""


@slurm.command(context_settings=WITH_A_COMMAND)
@click.argument("spec", type=FILE)
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def shell(spec: Path, command: tuple[str, ...]) -> None:
    """Start a cluster and open a shell on its head, or run COMMAND there. Leaving releases the nodes.

    \b
    rayform slurm shell ray_configs/alps.yaml
    rayform slurm shell ray_configs/alps.yaml -- python train.py
    """
    from rayform.slurm import interactive

    command = checked_command(command[1:] if command[:1] == ("--",) else command)
    raise SystemExit(interactive.shell(*_read_spec(spec), command))


@slurm.command()
@click.argument("spec", type=FILE)
def build_image(spec: Path) -> None:
    """Build the spec's Dockerfile in a job, and write its .sqsh image.

    \b
    rayform slurm build-image ray_configs/alps.yaml
    """
    from rayform.project import Project
    from rayform.slurm import interactive

    raise SystemExit(interactive.build_image(_read_spec(spec)[0], Project.around(spec).root))


def _read_spec(path: Path) -> tuple["ClusterSpec", "Contents"]:
    from rayform.project import Project
    from rayform.project.load import checked_spec
    from rayform.spec import Document, Finding
    from rayform.targets import check_offline

    document = Document.read(path)
    spec, contents = checked_spec(
        document, Project.around(path), check_offline, lambda each: click.echo(f"warning: {each}", err=True)
    )
    if not spec.slurm:
        raise document.error([Finding((spec.target,), "this command is for a spec with the slurm target")])
    return spec, contents
