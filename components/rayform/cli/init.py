"""`rayform init`."""

from pathlib import Path

import click

from rayform.cli.options import FILE

_TARGETS = sorted(path.stem for path in Path(__file__).with_name("templates").glob("*.yaml"))


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--target", type=click.Choice(_TARGETS), help="Default: local.")
@click.option("--from", "ray_yaml", type=FILE, help="Import this Ray cluster file.")
def init(folder: Path, target: str | None, ray_yaml: Path | None) -> None:
    """Write a new Pulumi project, with a spec, its JSON Schema and GitHub workflows.

    \b
    rayform init my-cluster --target aws
    rayform init my-cluster --from ray_cluster.yaml
    """
    from rayform.cli.new_project import write_project

    if target and ray_yaml:
        raise click.UsageError("give --target or --from, not both")
    write_project(folder, target or "local", ray_yaml)
