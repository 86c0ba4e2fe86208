"""`rayform status`."""

import contextlib
import json
import sys
from typing import TYPE_CHECKING

import click

from rayform.cli.options import json_option, stack_option

if TYPE_CHECKING:
    from rayform.client.head import Health


@click.command()
@stack_option
@json_option
def status(stack: str | None, as_json: bool) -> None:
    """Show nodes, resources, running work and why a group is not scaling. Exits with 1 if unhealthy.

    \b
    rayform status --stack prod
    """
    from rich.console import Console

    from rayform.cli.saved_cluster import read_saved_cluster
    from rayform.client.head import Health
    from rayform.core.errors import LaunchError
    from rayform.targets import target_named

    # Outside the `try`: a stack that cannot be read is not an unhealthy cluster.
    saved, console = read_saved_cluster(stack), Console(stderr=True)
    try:
        with console.status("Asking the head") if console.is_terminal else contextlib.nullcontext():
            health = target_named(saved.target).connect(saved).health()
    except LaunchError as error:
        health = Health(problems=[str(error)])
    if as_json:
        click.echo(json.dumps({"healthy": not health.problems, **health.model_dump()}, indent=2))
    else:
        _print(health)
    raise SystemExit(int(bool(health.problems)))


def _print(health: "Health") -> None:
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 200)
    beats = {instance: f"{agent.heartbeat_seconds_ago} s ago" for instance, agent in health.agents.items()}
    tables = {
        ("group", "alive", "min", "max"): [[name, *size.model_dump().values()] for name, size in health.groups.items()],
        ("node", "type", "address", "CPUs in use", "GPUs in use", "agent's heartbeat"): [
            [
                node.instance,
                node.node_type,
                node.ip,
                node.usage("CPU"),
                node.usage("GPU"),
                beats.get(node.instance, "-"),
            ]
            for node in health.nodes
        ],
        ("running", "name"): [[each.kind, each.name] for each in health.work],
    }
    for headers, rows in tables.items():
        table = Table(*headers, box=None, pad_edge=False)
        for row in rows:
            table.add_row(*map(str, row))
        if rows:
            console.print(table, "")
    for note in health.notes:
        click.echo(note)
    for reason in health.not_scaling:
        click.echo(f"not scaling: {reason}")
    click.echo("\n".join(f"unhealthy: {problem}" for problem in health.problems) or "healthy")
