"""`rayform stop`."""

import click

from rayform.cli.selection import Selection, on_a_cluster


@click.command()
@on_a_cluster
@click.argument("name", metavar="JOB")
def stop(selection: Selection, name: str) -> None:
    """Stop a job, and return when it has ended. To remove the whole cluster, run `pulumi destroy`.

    \b
    rayform stop train-3f2a1c
    """
    from rayform.client.jobs import ask

    job = ask(selection.open(), lambda jobs: jobs.stop(name))
    click.echo(f"{job.name} {job.outcome}.")
