"""The `rayform` command. Each command imports what it needs when it runs, so that --help is quick."""

from pathlib import Path
from typing import Any

import click

FILE = click.Path(dir_okay=False, exists=True, path_type=Path)
stack_option = click.option("--stack", "-s", help="The Pulumi stack. Default: the selected one.")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            from rayform.launch.errors import LaunchError
            from rayform.spec import SpecError

            if isinstance(error, SpecError | LaunchError):
                raise click.ClickException(str(error)) from None
            raise


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rayform")
def main() -> None:
    """Ray clusters on plain VMs, as Pulumi code. To deploy, run `pulumi up`."""


@main.command()
def demo() -> None:
    """Start a cluster on this machine, run a job on it and destroy it."""
    from rayform.demo.run import run_demo

    run_demo()


@main.command()
@click.argument("spec", type=FILE)
@click.option("--stack", "-s", help="Name the cluster for this stack, and apply its overrides.")
def render(spec: Path, stack: str | None) -> None:
    """Print the Ray config for SPEC, offline, with example ids.

    \b
    rayform render ray_configs/tokenize.yaml
    rayform render ray_configs/tokenize.yaml --stack prod
    """
    from rayform.cli.render import render_spec

    click.echo(render_spec(spec, stack), nl=False)


@main.command()
@stack_option
def config(stack: str | None) -> None:
    """Write a stack's Ray config, key and token for stock `ray` commands, and print the config's path.

    \b
    ray exec "$(rayform config --stack dev)" 'ray status'
    """
    from rayform.cli.stack import open_stack

    cluster = open_stack(stack)
    cluster.workspace.pack(cluster.request)
    click.echo(cluster.workspace.config)
