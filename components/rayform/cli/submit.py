"""`rayform submit`."""

import re
import secrets
import shlex
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import click

from rayform.cli.logs import HEADS_LOG, follow_job
from rayform.cli.options import WITH_A_COMMAND, command_line
from rayform.cli.selection import Selection, on_a_cluster

if TYPE_CHECKING:
    from rayform.client.cluster import Cluster


@click.command(context_settings=WITH_A_COMMAND)
@on_a_cluster
@click.option("--name", help="The job's name. By default it is made from the command.")
@click.option("--detach", "-d", is_flag=True, help="Print the job's name and return at once.")
@click.option("--working-dir", type=click.Path(file_okay=False, exists=True, path_type=Path), help="A folder to send.")
@click.option("--pip", multiple=True, metavar="PACKAGE", help="A package, or a requirements.txt, for this job alone.")
@click.option("--env", "-e", multiple=True, metavar="NAME[=VALUE]", help="A variable. With no value, it gets yours.")
@click.option("--runtime-env", metavar="FILE|JSON", help="A runtime environment of Ray's, to which the options add.")
@click.option("--as-deployed", is_flag=True, help="Run although your files differ from those on the nodes.")
@click.argument("command", nargs=-1, required=True)
def submit(
    selection: Selection,
    name: str | None,
    detach: bool,
    working_dir: Path | None,
    pip: tuple[str, ...],
    env: tuple[str, ...],
    runtime_env: str | None,
    as_deployed: bool,
    command: tuple[str, ...],
) -> None:
    """Run COMMAND as a Ray job, stream its output and exit with its status.

    \b
    rayform submit --working-dir src -- python train.py --epochs 3
    rayform submit --detach --name sweep --pip optuna --env WANDB_API_KEY -- python sweep.py
    """
    from rayform.client import runtime_env as options
    from rayform.client.jobs import Jobs
    from rayform.client.jobs_api import open_jobs_api
    from rayform.launch.specs_job import owner

    line = command_line(command)
    name = _checked(name) if name is not None else _name_for(line)
    environment = options.runtime_env(runtime_env, working_dir, pip, env)
    cluster = selection.open()
    if not as_deployed:
        _refuse_old_code(cluster, environment.get("working_dir"))
    with open_jobs_api(cluster.head()) as api:
        api.submit(name, line, owner(), environment)
        if detach:
            follow = selection.command("logs", "--follow", name)
            click.echo(f"Submitted {name}. To see its output, run `{follow}`.", err=True)
            click.echo(name)
        else:
            click.echo(f"Submitted {name}.", err=True)
            follow_job(selection, cluster, name, jobs=Jobs(cluster, api))


def _checked(name: str) -> str:
    from rayform.node.jobs import SPECS_JOB

    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", name, re.ASCII):
        raise click.BadParameter(
            "use up to 100 letters, digits and -_., starting with a letter or digit", param_hint="--name"
        )
    if name == SPECS_JOB or HEADS_LOG.fullmatch(name):
        raise click.BadParameter(f"`rayform logs {name}` means something else; choose another", param_hint="--name")
    return name


def _name_for(line: str) -> str:
    """Names it after its script, or else after its program."""
    words = [PurePosixPath(word) for word in re.findall(r"[\w./-]+", line, re.ASCII)]
    stem = next((word.stem for word in words if word.suffix in (".py", ".sh")), words[0].name if words else "")
    return f"{stem.strip('._-')[:40] or 'command'}-{secrets.token_hex(3)}"


def _refuse_old_code(cluster: "Cluster", working_dir: str | None) -> None:
    from rayform.project import Project

    root = Project.around(Path("Pulumi.yaml")).root
    refusals = []
    for path, reason in cluster.outdated(root).items():
        if working_dir and (root / path).resolve().is_relative_to(Path(working_dir).resolve()):
            click.echo(
                f"The job gets {path} as it is now in its working folder. The nodes' own copy is older.", err=True
            )
        else:
            refusals.append(f"{shlex.quote(path)} {reason}, so the job would run old code.")
    if refusals:
        fix = (
            "Run `pulumi up` to send it to the nodes, which leaves running jobs alone, or send it with this job by"
            " --working-dir. To run what the nodes have, add --as-deployed."
        )
        raise click.ClickException("\n".join([*refusals, fix]))
