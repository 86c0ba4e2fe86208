"""`rayform logs`."""

import os
import re
import shlex
from typing import TYPE_CHECKING, NoReturn

import click

from rayform.cli.selection import Selection, on_a_cluster

if TYPE_CHECKING:
    from rayform.client.cluster import Cluster
    from rayform.client.jobs import Jobs

HEADS_LOG = re.compile(r".*(/.*|\.(log|out|err)(\.\d+)?)")
_INTERRUPTED = 130


@click.command()
@on_a_cluster
@click.option("--lines", "-n", type=click.IntRange(0), help="Only the last lines. Default: all for a job, else 100.")
@click.option("--follow", "-f", is_flag=True, help="Keep printing new lines. For a job, exit with its status.")
@click.argument("name", metavar="[JOB|LOG]", required=False)
def logs(selection: Selection, lines: int | None, follow: bool, name: str | None) -> None:
    """Print a job's output, or one of Ray's logs on the head: by default the autoscaler's, or on Slurm the GCS's.

    The name `job` stands for the latest run of the spec's job.

    \b
    rayform logs --follow train-3f2a1c
    rayform logs raylet.out
    """
    from rayform.client.jobs import NoSuchJobError, ask, tail

    cluster, unknown = selection.open(), "There is no such log."
    if name and not HEADS_LOG.fullmatch(name):
        try:
            if follow:
                follow_job(selection, cluster, name, lines)
            click.echo(tail(ask(cluster, lambda jobs: jobs.output(name)), lines), nl=False)
            return
        except NoSuchJobError as error:
            unknown = f"{error}."
    file, count = shlex.quote(name or cluster.main_log), 100 if lines is None else lines
    listing = f"{{ echo {shlex.quote(unknown)} 'The head has these logs:'; ls; exit 1; }} >&2"
    script = f"cd {cluster.logs} && {{ test -f {file} || {listing}; tail -n {count}{' -F' * follow} -- {file}; }}"
    # With a terminal, Ctrl-C also ends the remote tail.
    raise SystemExit(cluster.head().connection.run(script, terminal=follow and os.isatty(0) and os.isatty(1)))


def follow_job(
    selection: Selection, cluster: "Cluster", name: str, lines: int | None = None, jobs: "Jobs | None" = None
) -> NoReturn:
    from rayform.client.jobs import Follower

    follower = Follower(name, lambda text: click.echo(text, nl=False), lines)
    try:
        job = follower.follow(cluster, jobs)
    except KeyboardInterrupt:
        again, stop = selection.command("logs", "--follow", follower.name), selection.command("stop", follower.name)
        click.echo(f"\n{follower.name} goes on.\n  To follow it: {again}\n  To stop it:   {stop}", err=True)
        raise SystemExit(_INTERRUPTED) from None
    click.echo(f"{job.name} {job.outcome}. {job.failure}".strip(), err=True)
    raise SystemExit(job.shell_status)
