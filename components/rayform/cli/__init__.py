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
    """Print the Ray config for SPEC (for Slurm, the batch script), offline, with example ids.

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


@main.group()
def slurm() -> None:
    """Ray inside a Slurm job, from a login node and with no Pulumi."""


@slurm.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("spec", type=FILE)
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def shell(spec: Path, command: tuple[str, ...]) -> None:
    """Start a cluster and open a shell on its head, or run COMMAND there. Leaving releases the nodes.

    \b
    rayform slurm shell ray_configs/alps.yaml
    rayform slurm shell ray_configs/alps.yaml -- python train.py
    """
    from rayform.cli.slurm import read_slurm_spec
    from rayform.slurm import interactive

    raise SystemExit(interactive.shell(*read_slurm_spec(spec), command[1:] if command[:1] == ("--",) else command))


@slurm.command()
@click.argument("spec", type=FILE)
def build_image(spec: Path) -> None:
    """Build the spec's Dockerfile in a job, and write its .sqsh image.

    \b
    rayform slurm build-image ray_configs/alps.yaml
    """
    from rayform.cli.slurm import read_slurm_spec
    from rayform.project import Project
    from rayform.slurm import interactive

    raise SystemExit(interactive.build_image(read_slurm_spec(spec)[0], Project.around(spec).root))
