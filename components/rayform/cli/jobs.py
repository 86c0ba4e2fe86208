"""`rayform jobs`."""

import json
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click

from rayform.cli.options import json_option
from rayform.cli.selection import Selection, on_a_cluster
from rayform.cli.tables import print_table

if TYPE_CHECKING:
    from rayform.node.jobs import JobSummary

_LONGEST_COMMAND = 60


@click.command()
@on_a_cluster
@json_option
def jobs(selection: Selection, as_json: bool) -> None:
    """List the cluster's jobs, finished ones included, with the newest last.

    \b
    rayform jobs --stack prod
    """
    from rayform.client.jobs import Jobs, ask
    from rayform.core.times import duration

    listed = ask(selection.open(), Jobs.all)
    if as_json:
        click.echo(json.dumps(list(map(_as_data, listed)), indent=2))
        return
    rows = [
        [
            job.name,
            _shortened(job.command),
            job.state + f" ({job.shell_status})" * (job.state == "FAILED" and bool(job.exit_status)),
            job.owner or "-",
            f"{datetime.fromtimestamp(job.start):%Y-%m-%d %H:%M}",
            duration(_seconds(job)),
        ]
        for job in listed
    ]
    print_table(["name", "command", "state", "owner", "start", "duration"], rows)
    if not rows:
        click.echo(f"There is no job yet. To start one, run `{selection.command('submit', '--', 'COMMAND')}`.")


def _seconds(job: "JobSummary") -> float:
    return max(0, (job.end or time.time()) - job.start)


def _shortened(command: str) -> str:
    line = " ".join(command.split())
    return line if len(line) <= _LONGEST_COMMAND else f"{line[: _LONGEST_COMMAND - 3]}..."


def _as_data(job: "JobSummary") -> dict[str, object]:
    start = datetime.fromtimestamp(job.start, UTC).isoformat(timespec="seconds")
    own = job.model_dump(include={"name", "command", "state", "owner", "exit_status"})
    return own | {"start": start, "duration": round(_seconds(job))}
