"""`rayform ssh`."""

import os
import shlex

import click

from rayform.cli.options import WITH_A_COMMAND, stack_option


@click.command(context_settings=WITH_A_COMMAND)
@stack_option
@click.argument("command", nargs=-1)
def ssh(stack: str | None, command: tuple[str, ...]) -> None:
    """Open a shell on the head, in Ray's environment, or run COMMAND there.

    \b
    rayform ssh
    rayform ssh -- ray status
    """
    from rayform.cli.saved_cluster import connect

    # As with ssh, one word is a shell's command line.
    script = command[0] if len(command) == 1 else shlex.join(command) or "exec bash"
    raise SystemExit(connect(stack).run(script, terminal=os.isatty(0) and os.isatty(1)))
