"""The options and argument types that several commands share."""

from pathlib import Path

import click

FILE = click.Path(dir_okay=False, exists=True, path_type=Path)
WITH_A_COMMAND = {"ignore_unknown_options": True, "allow_interspersed_args": False}
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for a pipeline.")
stack_option = click.option("--stack", "-s", help="The Pulumi stack. Default: the selected one.")
