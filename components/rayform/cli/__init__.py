"""The `rayform` command. Each command imports what it needs when it runs, so that --help is quick."""

from pathlib import Path
from typing import Any

import click

FILE = click.Path(dir_okay=False, exists=True, path_type=Path)
_WITH_A_COMMAND = {"ignore_unknown_options": True, "allow_interspersed_args": False}
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for a pipeline.")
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
@click.argument("file", type=FILE)
@json_option
@click.option("--stack", "-s", help="Apply this stack's overrides to a spec.")
def check(file: Path, as_json: bool, stack: str | None) -> None:
    """Check a spec or a Ray cluster file, offline. Exits with 1 if there is an error.

    \b
    rayform check ray_cluster.yaml
    rayform check cluster.yaml --stack prod --json
    """
    from rayform.cli.check import report

    raise SystemExit(report(file, stack, as_json))


@main.command("import")
@click.argument("ray_yaml", type=FILE)
def import_(ray_yaml: Path) -> None:
    """Print the spec for a Ray cluster file on AWS or GCP. Remarks go to standard error.

    \b
    rayform import ray_cluster.yaml > cluster.yaml
    """
    from rayform.migrate.importer import import_file

    spec, remarks = import_file(ray_yaml)
    click.echo(spec, nl=False)
    click.echo("".join(f"{remark}\n" for remark in remarks), nl=False, err=True)


@main.command()
@stack_option
def config(stack: str | None) -> None:
    """Write a stack's Ray config, key and token for stock `ray` commands, and print the config's path.

    \b
    ray exec "$(rayform config --stack dev)" 'ray status'
    """
    from rayform.cli.stack import write_workspace

    click.echo(write_workspace(stack).config)


@main.command()
@stack_option
@json_option
def status(stack: str | None, as_json: bool) -> None:
    """Show nodes, resources, running work and why a group is not scaling. Exits with 1 if unhealthy.

    \b
    rayform status --stack prod
    """
    from rayform.cli import daily

    raise SystemExit(daily.status(stack, as_json))


@main.command(context_settings=_WITH_A_COMMAND)
@stack_option
@click.option("--working-dir", type=click.Path(file_okay=False, exists=True, path_type=Path), help="A folder to send.")
@click.argument("command", nargs=-1, required=True)
def submit(stack: str | None, working_dir: Path | None, command: tuple[str, ...]) -> None:
    """Run COMMAND as a Ray job, stream its output and exit with its status.

    \b
    rayform submit --working-dir src -- python train.py --epochs 3
    """
    from rayform.cli import daily

    raise SystemExit(daily.submit(stack, command, working_dir))


@main.command(context_settings=_WITH_A_COMMAND)
@stack_option
@click.argument("command", nargs=-1)
def ssh(stack: str | None, command: tuple[str, ...]) -> None:
    """Open a shell on the head, in Ray's environment, or run COMMAND there.

    \b
    rayform ssh
    rayform ssh -- ray status
    """
    from rayform.cli import daily

    raise SystemExit(daily.ssh(stack, command))


@main.command()
@stack_option
def dashboard(stack: str | None) -> None:
    """Bring Ray's dashboard, and any monitoring, to this machine's loopback.

    \b
    rayform dashboard --stack prod
    """
    from rayform.cli import daily

    raise SystemExit(daily.dashboard(stack))


@main.command()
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
    from rayform.cli import daily

    raise SystemExit(daily.logs(stack, name, lines, follow))


@main.command()
@stack_option
def doctor(stack: str | None) -> None:
    """Check tools, versions, credentials and vCPU quota for a stack. Exits with 1 if a check fails.

    \b
    rayform doctor --stack prod
    """
    from rayform.cli.doctor import doctor

    raise SystemExit(doctor(stack))


@main.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--target", type=click.Choice(["local", "aws", "gcp", "slurm"]), help="Default: local.")
@click.option("--from", "ray_yaml", type=FILE, help="Import this Ray cluster file.")
def init(folder: Path, target: str | None, ray_yaml: Path | None) -> None:
    """Write a new Pulumi project, with a spec, its JSON Schema and GitHub workflows.

    \b
    rayform init my-cluster --target aws
    rayform init my-cluster --from ray_cluster.yaml
    """
    from rayform.cli.init import write_project

    if target and ray_yaml:
        raise click.UsageError("give --target or --from, not both")
    write_project(folder, target or "local", ray_yaml)


@main.group()
def slurm() -> None:
    """Ray inside a Slurm job, from a login node and with no Pulumi."""


@slurm.command(context_settings=_WITH_A_COMMAND)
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
