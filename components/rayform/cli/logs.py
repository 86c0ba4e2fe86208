"""`rayform logs`."""

import os
import shlex

import click

from rayform.cli.options import stack_option


@click.command()
@stack_option
@click.option("--lines", "-n", type=click.IntRange(0), default=100, show_default=True)
@click.option("--follow", "-f", is_flag=True, help="Keep printing new lines.")
@click.argument("name", required=False)
def logs(stack: str | None, lines: int, follow: bool, name: str | None) -> None:
    """Print one of Ray's logs on the head: by default the autoscaler's, or on Slurm the GCS's.

    \b
    rayform logs --follow
    rayform logs raylet.out
    """
    from rayform.cli.saved_cluster import connect

    head = connect(stack)
    file = shlex.quote(name or head.main_log)
    listing = "{ echo 'There is no such log. There are:'; ls; exit 1; } >&2"
    script = f"cd {head.logs} && {{ test -f {file} || {listing}; tail -n {lines}{' -F' * follow} -- {file}; }}"
    # With a terminal, Ctrl-C also ends the remote tail.
    raise SystemExit(head.run(script, terminal=follow and os.isatty(0) and os.isatty(1)))
