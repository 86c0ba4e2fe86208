"""`rayform cost`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rayform.cli.options import FILE, json_option
from rayform.cli.tables import print_table

if TYPE_CHECKING:
    from rayform.core.cost import Allocation, Estimate
    from rayform.spec import ClusterSpec

_LEFT_OUT = [
    "traffic between zones, through NAT and to the internet, and GCP's Tier 1 bandwidth",
    "buckets and file systems",
    "reservations that no node uses",
    "licences, discounts and tax",
]


@click.command()
@click.argument("spec", type=FILE)
@json_option
@click.option("--stack", "-s", help="Apply this stack's overrides, and sign in with its provider's settings.")
def cost(spec: Path, as_json: bool, stack: str | None) -> None:
    """Print what SPEC costs an hour with no node, at min and at max. For Slurm, print its node-hours and GPU-hours.

    \b
    rayform cost cluster.yaml
    rayform cost cluster.yaml --stack prod --json
    """
    from rayform.core.cost import Allocation
    from rayform.project import Project
    from rayform.project.load import checked_spec
    from rayform.spec import Document
    from rayform.targets import check_offline, target_named

    def all_but_the_budget(checked: "ClusterSpec") -> Any:
        """The figures are what a user needs to mend a budget."""
        return (each for each in check_offline(checked) if "budget" not in each.key[:1] and each.key[-1] != "price")

    document = Document.read(spec).for_stack(stack).without_todos()
    checked, _ = checked_spec(document, Project.around(spec), all_but_the_budget)
    found = target_named(checked.target).cost(checked, _provider_settings(checked.target, stack))
    if isinstance(found, Allocation):
        _print_allocation(found, as_json)
    elif as_json:
        click.echo(json.dumps(_as_data(found), indent=2))
    else:
        _print_estimate(found, checked)


def _provider_settings(target: str, stack: str | None) -> dict[str, Any]:
    """Those that the stack's file has in clear."""
    from rayform.spec.yaml_file import read_yaml, resolve_scalars

    config = (resolve_scalars(read_yaml(Path(f"Pulumi.{stack}.yaml"))[0]) or {}).get("config") if stack else None
    return {
        key.removeprefix(f"{target}:"): value
        for key, value in (config or {}).items()
        if key.startswith(f"{target}:") and "'secure'" not in repr(value)
    }


def _as_data(estimate: "Estimate") -> dict[str, object]:
    def rounded(amount: float | None) -> float | None:
        return amount and round(amount, 6)

    return {
        "hourly_idle": rounded(estimate.prices.standing),
        "hourly_min": rounded(estimate.at_min),
        "hourly_max": rounded(estimate.at_max),
        "groups": {
            each.name: {
                "min": each.min,
                "max": each.max,
                "first_choice": rounded(each.first),
                "dearest_choice": rounded(each.dearest),
                "hourly_min": rounded(each.at_min),
                "hourly_max": rounded(each.at_max),
            }
            for each in estimate.groups
        },
        "source": estimate.prices.source,
        "notes": estimate.prices.notes,
        "left_out": _LEFT_OUT,
    }


def _print_estimate(estimate: "Estimate", spec: "ClusterSpec") -> None:
    from rayform.core.cost import caps_of
    from rayform.node.prices import dollars

    prices = estimate.prices
    rows: list[list[object]] = [
        [
            each.name,
            each.choices[0].machine + " (spot)" * bool(spec.groups[each.name].spot),
            dollars(each.first),
            dollars(each.dearest) if len(each.choices) > 1 else "",
            each.min,
            each.max,
            dollars(each.at_min),
            dollars(each.at_max),
        ]
        for each in estimate.groups
    ]
    rows += [["NAT", *[""] * 5, *[dollars(prices.standing)] * 2]] if prices.standing else []
    print_table(["group", "machine", "one node", "dearest choice", "min", "max", "at min", "at max"], rows)
    click.echo(f"\nAn hour costs {estimate}.")
    if spec.budget.hourly:
        click.echo(f"budget.hourly keeps it at or below {dollars(spec.budget.hourly)}.")
    if not spec.ends_itself and not prices.is_free:
        click.echo("The cluster bills until you destroy it, as the spec has no shutdown and no budget.total.")
    if prices.is_free:
        return
    lines = [f"The figures are from {prices.source}."] * bool(prices.source) + prices.notes
    lines += ["Where a price is unknown, you can give the group a `price`."] * (estimate.at_max is None)
    lines += ["Machines, GPUs, disks, addresses and NAT are counted. These are left out:"]
    lines += [f"  - {each}" for each in _LEFT_OUT]
    lines += [f"error: {each}" for each in estimate.too_dear(caps_of(spec))]
    click.echo("\n" + "\n".join(lines))


def _print_allocation(allocation: "Allocation", as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(dict.fromkeys(("hourly_idle", "hourly_min", "hourly_max")) | vars(allocation), indent=2))
        return
    click.echo(f"If it runs until its time limit, the job uses {allocation}.")
    if allocation.gpu_hours is None:
        click.echo("Its GPU-hours depend on the nodes that it gets, as the spec does not set slurm.gpus.")
