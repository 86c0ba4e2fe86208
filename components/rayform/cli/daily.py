"""`rayform status`, `submit`, `ssh`, `dashboard` and `logs`. Each returns its exit status."""

import contextlib
import json
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table

from rayform.cli.stack import open_head
from rayform.daily.head import Health
from rayform.daily.jobs import run_job
from rayform.launch.errors import LaunchError


def _waiting(what: str) -> contextlib.AbstractContextManager[object]:
    console = Console(stderr=True)
    return console.status(what) if console.is_terminal else contextlib.nullcontext()


def status(stack: str | None, as_json: bool) -> int:
    try:
        head = open_head(stack)
        with _waiting("Asking the head"):
            health = head.health()
    except LaunchError as error:
        health = Health(problems=[str(error)])
    if as_json:
        click.echo(json.dumps({"healthy": not health.problems, **health.model_dump()}, indent=2))
    else:
        _print(health)
    return int(bool(health.problems))


def _print(health: Health) -> None:
    console = Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 200)
    tables = {
        ("group", "alive", "min", "max"): [[name, *size.model_dump().values()] for name, size in health.groups.items()],
        ("node", "type", "address", "CPUs in use", "GPUs in use"): [
            [node.instance, node.node_type, node.ip, node.usage("CPU"), node.usage("GPU")] for node in health.nodes
        ],
        ("running", "name"): [[each.kind, each.name] for each in health.work],
    }
    for headers, rows in tables.items():
        table = Table(*headers, box=None, pad_edge=False)
        for row in rows:
            table.add_row(*map(str, row))
        if rows:
            console.print(table, "")
    for reason in health.not_scaling:
        click.echo(f"not scaling: {reason}")
    click.echo("\n".join(f"unhealthy: {problem}" for problem in health.problems) or "healthy")


def submit(stack: str | None, command: Sequence[str], working_dir: Path | None) -> int:
    head = open_head(stack)
    with head.tunnel("dashboard") as (ports, _):
        return run_job(ports["dashboard"], head.token, shlex.join(command), working_dir)


def ssh(stack: str | None, command: Sequence[str]) -> int:
    terminal = os.isatty(0) and os.isatty(1)
    # As with ssh, one word is a shell's command line.
    script = command[0] if len(command) == 1 else shlex.join(command) or "exec bash"
    return open_head(stack).run(script, terminal)


def dashboard(stack: str | None) -> int:
    head = open_head(stack)
    with head.tunnel(*head.ports) as (ports, tunnel):
        for name, port in ports.items():
            click.echo(f"{name}: http://127.0.0.1:{port}")
        click.echo("The dashboard asks for the token: `pulumi stack output auth_token --show-secrets`")
        if not tunnel:
            return 0
        click.echo("Ctrl-C closes the tunnel.")
        with contextlib.suppress(KeyboardInterrupt):
            return tunnel.wait()
    return 0


def logs(stack: str | None, name: str | None, lines: int, follow: bool) -> int:
    head = open_head(stack)
    file = shlex.quote(name or head.main_log)
    listing = "{ echo 'There is no such log. There are:'; ls; exit 1; } >&2"
    script = f"cd {head.logs} && {{ test -f {file} || {listing}; tail -n {lines}{' -F' * follow} -- {file}; }}"
    # With a terminal, Ctrl-C also ends the remote tail.
    return head.run(script, terminal=follow and os.isatty(0) and os.isatty(1))
