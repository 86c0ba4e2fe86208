"""`rayform submit`."""

import shlex
from pathlib import Path

import click

from rayform.cli.options import WITH_A_COMMAND, stack_option


@click.command(context_settings=WITH_A_COMMAND)
@stack_option
@click.option("--working-dir", type=click.Path(file_okay=False, exists=True, path_type=Path), help="A folder to send.")
@click.argument("command", nargs=-1, required=True)
def submit(stack: str | None, working_dir: Path | None, command: tuple[str, ...]) -> None:
    """Run COMMAND as a Ray job, stream its output and exit with its status.

    \b
    rayform submit --working-dir src -- python train.py --epochs 3
    """
    from rayform.cli.saved_cluster import connect
    from rayform.client.jobs import run_job

    head = connect(stack)
    with head.tunnel("dashboard") as (ports, _):
        raise SystemExit(run_job(ports["dashboard"], head.token, shlex.join(command), working_dir))
