"""`rayform cp`."""

import contextlib
import os
import posixpath
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rayform.cli.selection import Selection, on_a_cluster

if TYPE_CHECKING:
    from rayform.client.cluster import Cluster
    from rayform.client.places import Place, Progress

_ON_THE_CLUSTER = re.compile(r"([\w.-]+):(.*)", re.DOTALL)
_SECONDS_BETWEEN_LINES = 10


@click.command()
@on_a_cluster
@click.argument("source")
@click.argument("destination")
def cp(selection: Selection, source: str, destination: str) -> None:
    """Copy a file or a folder to or from the cluster, as `cp -r` would.

    One of the two paths starts with `head:`, `storage:`, or a worker's name and a colon. On a node, a relative path
    starts in the home folder.

    \b
    rayform cp data head:
    rayform cp storage:my-run results
    rayform cp gpu:/scratch/profile.json .
    """
    there_from, there_to = _ON_THE_CLUSTER.fullmatch(source), _ON_THE_CLUSTER.fullmatch(destination)
    if "://" in source[:8] + destination[:8] or bool(there_from) == bool(there_to):
        raise click.UsageError("one path must be on this machine, and the other start with head:, storage: or NODE:")
    if there_to and not Path(source).exists():
        raise click.ClickException(f"{source} does not exist")
    try:
        if there_to:
            place = _place(selection.open(), there_to[1])
            with _progress(f"{source} to {destination}") as progress:
                place.upload(Path(os.path.abspath(source)), there_to[2], progress)  # noqa: PTH100
        elif there_from:
            place, target = _place(selection.open(), there_from[1]), _target(there_from[2], destination)
            with _progress(f"{source} to {target}") as progress:
                target.parent.mkdir(parents=True, exist_ok=True)
                place.download(there_from[2], target.resolve(), progress)
    except OSError as error:
        raise click.ClickException(f"{error.filename or destination}: {error.strerror or error}") from None


def _place(cluster: "Cluster", name: str) -> "Place":
    from rayform.client.shell_place import ShellPlace

    if name != "storage":
        return ShellPlace(name, cluster.node(name).call)
    if not cluster.urls.storage:
        raise click.ClickException("the cluster has no storage; add `storage: true` to the spec and run `pulumi up`")
    return cluster.place(cluster.urls.storage)


def _target(source: str, destination: str) -> Path:
    name = posixpath.basename(source.rstrip("/"))
    goes_inside = Path(destination).is_dir() or destination.endswith("/")
    return Path(destination, name if goes_inside and name not in ("~", "..") else "")


@contextlib.contextmanager
def _progress(what: str) -> Iterator["Progress"]:
    """A bar in a terminal, and a line now and then anywhere else."""
    from rich import filesize
    from rich import progress as bars
    from rich.console import Console

    from rayform.client.places import Progress

    console = Console(stderr=True)
    columns = [bars.BarColumn(), bars.DownloadColumn(), bars.TransferSpeedColumn(), bars.TimeRemainingColumn()]
    bar = bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)

    class Shown(Progress):
        total, said_at = 0, time.monotonic()

        def begin(self, total_bytes: int) -> None:
            self.total = total_bytes
            bar.update(task, total=total_bytes)

        def advance(self, count: int) -> None:
            bar.advance(task, count)
            if bar.disable and time.monotonic() - self.said_at > _SECONDS_BETWEEN_LINES:
                self.said_at = time.monotonic()
                click.echo(f"{bar.tasks[0].percentage:.0f}% of {filesize.decimal(self.total)}", err=True)

    task, shown = bar.add_task(what, total=None), Shown()
    with bar if console.is_terminal else contextlib.nullcontext():
        yield shown
    click.echo(f"Copied {what} ({filesize.decimal(shown.total)}).", err=True)
