"""The options and argument types that several commands share."""

import shlex
from pathlib import Path

import click

FILE = click.Path(dir_okay=False, exists=True, path_type=Path)
WITH_A_COMMAND = {"allow_interspersed_args": False}
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for a pipeline.")
stack_option = click.option("--stack", "-s", help="The Pulumi stack. Default: the selected one.")
node_option = click.option(
    "--node", help="A worker's name or address, or a group for its oldest node. Default: the head."
)


def checked_command(words: tuple[str, ...]) -> tuple[str, ...]:
    if words and words[0].startswith("-"):
        raise click.NoSuchOption(words[0])
    return words


def command_line(words: tuple[str, ...]) -> str:
    """As with ssh, one word is a shell's command line."""
    return words[0] if len(checked_command(words)) == 1 else shlex.join(words)
