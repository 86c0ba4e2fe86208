"""`rayform render`."""

from pathlib import Path

import click

from rayform.cli.options import FILE


@click.command()
@click.argument("spec", type=FILE)
@click.option("--stack", "-s", help="Name the cluster for this stack, and apply its overrides.")
def render(spec: Path, stack: str | None) -> None:
    """Print the Ray config for SPEC (for Slurm, the batch script), offline, with example ids.

    \b
    rayform render ray_configs/tokenize.yaml
    rayform render ray_configs/tokenize.yaml --stack prod
    """
    from rayform.core.names import cluster_name
    from rayform.project import Project
    from rayform.project.load import checked_spec
    from rayform.spec import Document
    from rayform.targets import check_offline, target_named

    document = Document.read(spec).for_stack(stack).without_todos()
    checked, contents = checked_spec(document, Project.around(spec), check_offline)
    cluster = cluster_name(checked.name, stack or "example")
    click.echo(target_named(checked.target).render(checked, cluster, contents), nl=False)
