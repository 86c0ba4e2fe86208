"""`rayform ssh`."""

import os

import click

from rayform.cli.options import WITH_A_COMMAND, command_line, node_option
from rayform.cli.selection import Selection, on_a_cluster


@click.command(context_settings=WITH_A_COMMAND)
@on_a_cluster
@node_option
@click.argument("command", nargs=-1)
def ssh(selection: Selection, node: str | None, command: tuple[str, ...]) -> None:
    """Open a shell on the head or a worker, in Ray's environment, or run COMMAND there.

    For ssh's own options, see `rayform forward` and `rayform ssh-config`.

    \b
    rayform ssh
    rayform ssh --node gpu -- nvidia-smi
    """
    script = command_line(command) or "exec bash"
    raise SystemExit(selection.open().node(node).run(script, terminal=os.isatty(0) and os.isatty(1)))
