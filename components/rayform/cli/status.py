"""`rayform status`."""

import contextlib
import json
import time
from typing import TYPE_CHECKING

import click

from rayform.cli.options import json_option
from rayform.cli.selection import Selection, on_a_cluster
from rayform.cli.tables import print_table
from rayform.core.times import duration

if TYPE_CHECKING:
    from rayform.client.health import Health, ShownNode
    from rayform.client.spending import Spending


@click.command()
@on_a_cluster
@json_option
def status(selection: Selection, as_json: bool) -> None:
    """Show the nodes and their use, the cost, the work, and what stands in its way. Exits with 1 if unhealthy.

    \b
    rayform status --stack prod
    """
    from rich.console import Console

    from rayform.client.cluster import NoHeadError
    from rayform.client.health import Health
    from rayform.core.errors import LaunchError

    # Outside the `try`: a stack that cannot be read is not an unhealthy cluster.
    cluster, console = selection.open(), Console(stderr=True)
    try:
        with console.status("Asking the head") if console.is_terminal else contextlib.nullcontext():
            health = cluster.health()
    except NoHeadError as error:
        health = Health(ended=error.life)
        (health.notes if error.life and error.life.job_succeeded else health.problems).append(str(error))
    except LaunchError as error:
        health = Health(problems=[str(error)])
    if as_json:
        click.echo(json.dumps({"healthy": not health.problems, **health.model_dump()}, indent=2))
    else:
        print_health(health)
    raise SystemExit(int(bool(health.problems)))


def print_health(health: "Health") -> None:
    beats = {instance: f"{agent.heartbeat_seconds_ago} s ago" for instance, agent in health.agents.items()}
    tables = {
        ("group", "alive", "min", "max"): [[name, *size.model_dump().values()] for name, size in health.groups.items()],
        ("node", "group", "machine", "market", "address", "up for", "agent seen"): [
            [*_identity(node), node.machine, node.market, node.ip, _uptime(node), beats.get(node.instance, "")]
            for node in health.nodes
        ],
        ("node", "CPUs taken", "CPU load", "GPUs taken", "GPU load", "memory", "disk"): list(map(_use, health.nodes)),
        ("cost of", "node-hours", "an hour now", "so far"): _costs(health.spending) if health.spending else [],
        ("running", "name"): [[each.kind, each.name] for each in health.work],
    }
    for headers, rows in tables.items():
        if rows:
            print_table(headers, rows)
            click.echo()
    lines = [
        *([str(health.spending)] if health.spending else []),
        *([f"The job has used {health.used}."] if health.used else []),
        *health.notes,
        *(f"not scaling: {reason}" for reason in health.not_scaling),
        *(f"unhealthy: {problem}" for problem in health.problems),
    ]
    click.echo("\n".join(lines + ["healthy"] * (not health.problems and not health.ended)))


def _costs(spending: "Spending") -> list[list[object]]:
    from rayform.node.prices import dollars

    parts = {**spending.groups, **({"NAT": spending.network} if spending.network else {})}
    hours = {name: f"{each.node_hours:.2f}" for name, each in spending.groups.items()}
    return [[name, hours.get(name, ""), dollars(each.hourly), each.so_far] for name, each in parts.items()]


def _identity(node: "ShownNode") -> tuple[str, str]:
    from rayform.core.names import group_of

    return node.instance, group_of(node.node_type)


def _uptime(node: "ShownNode") -> str:
    return duration(time.time() - node.started) if node.started else ""


def _use(node: "ShownNode") -> list[object]:
    """Ray's tasks take CPUs and GPUs, and the load is how busy those really are."""
    gpus, use = node.usage("GPU") if node.resources.get("GPU") else "", node.in_use
    if not use:
        return [node.instance, node.usage("CPU"), "", gpus, "", "", ""]
    gpu_load = "" if use.gpu_percent is None else f"{use.gpu_percent:.0f}%"
    sizes = [f"{used / 2**30:.1f}/{total / 2**30:.0f} GiB" for used, total in (use.memory_bytes, use.disk_bytes)]
    return [node.instance, node.usage("CPU"), f"{use.cpu_percent:.0f}%", gpus, gpu_load, *sizes]
