"""`rayform import`."""

from pathlib import Path

import click

from rayform.cli.options import FILE


@click.command("import")
@click.argument("ray_yaml", type=FILE)
def import_(ray_yaml: Path) -> None:
    """Print the spec for a Ray cluster file on AWS or GCP. Remarks go to standard error.

    \b
    rayform import ray_cluster.yaml > cluster.yaml
    """
    from rayform.migrate.importer import import_file
    from rayform.targets import check_offline

    spec, remarks = import_file(ray_yaml, check_offline)
    click.echo(spec, nl=False)
    click.echo("".join(f"{remark}\n" for remark in remarks), nl=False, err=True)
