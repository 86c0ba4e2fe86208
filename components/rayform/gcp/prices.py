"""Google Cloud's list prices, offline. scripts/gcp_prices.py writes the table and its notice."""

import csv
import re
import time
from collections import Counter
from functools import cache
from pathlib import Path

from rayform.core.cost import HOURS_IN_A_MONTH, OWN_SOURCE, billable_types, own_price
from rayform.core.machines import Choice
from rayform.gcp.catalog import GPU_MODELS, LOCAL_SSD_GB, boot_disk_type, gpu_type, known_machine
from rayform.node.prices import EVERY_ZONE, Billable, Billables, NodePrice, Prices
from rayform.spec import ClusterSpec, Group

TABLE = Path(__file__).with_name("prices.csv")
"""It has a column for each region, and its date in the corner. A cell is a price, and after a space the spot price."""

_ADDRESS, _SPOT_ADDRESS, _NAT_FOR_A_NODE = 0.005, 0.0025, 0.0014
# The table's source has no GPU that is attached to an N1 machine. These are the prices on demand.
_ATTACHED_GPUS = {"T4": 0.35, "P4": 0.60, "V100": 2.48}
_WHERE_GPUS_COST_THAT = ("us-central1", "us-east1", "us-west1")
_STAND_INS = {"hyperdisk-balanced": "pd-balanced"}


def billables(spec: ClusterSpec) -> Billables:
    def parts(choice: Choice, group: Group) -> dict[str, object]:
        disks = Counter({boot_disk_type(choice.machine): group.disk_gb, "local-ssd": group.local_ssds * LOCAL_SSD_GB})
        more = group.node_config.get("disks")
        for each in more if isinstance(more, list) else ():
            if isinstance(each, dict) and isinstance(disk := each.get("initializeParams"), dict):
                kind, size = str(disk.get("diskType", "pd-standard")).rpartition("/")[2], str(disk.get("diskSizeGb"))
                disks[kind] += int(size) if re.fullmatch("[0-9]{1,9}", size) else LOCAL_SSD_GB * (kind == "local-ssd")
        machine, gpus = known_machine(choice.machine), {}
        if group.gpu and not (machine and machine.gpus):
            gpus = {GPU_MODELS.get(gpu_type(group.gpu.type) or "", group.gpu.type): group.gpu.count}
        return {"disks_gb": dict(+disks), "gpus": gpus}

    assert spec.gcp
    private = spec.gcp.network.private
    return Billables(
        node_types=billable_types(spec, parts), region=spec.gcp.region, has_addresses=not private, has_nat=private
    )


def prices(wanted: Billables) -> Prices:
    (dated, table), notes = _table(wanted.region), dict[str, None]()

    def listed(item: str, node: Billable) -> float | None:
        if item in _STAND_INS:
            notes[f"The table has no {item}, so it is counted as {_STAND_INS[item]}."] = None
        if not (cell := table.get(_STAND_INS.get(item, item))):
            notes[f"The table has no price for {item} in {wanted.region}."] = None
            return None
        return float(cell.split()[-1 if node.is_spot else 0])

    def attached(model: str, node: Billable) -> float | None:
        if wanted.region not in _WHERE_GPUS_COST_THAT or model not in _ATTACHED_GPUS:
            notes[f"The table has no price for an attached {model} in {wanted.region}."] = None
            return None
        if node.is_spot:
            notes[f"An attached {model} is counted at its price on demand, which is more than spot costs."] = None
        return _ATTACHED_GPUS[model]

    def price_of(node: Billable) -> NodePrice:
        way_out = _NAT_FOR_A_NODE if wanted.has_nat else _SPOT_ADDRESS if node.is_spot else _ADDRESS
        if node.own_price:
            return own_price(node, way_out)
        machine = listed(node.machine, node)
        extras = [(listed(kind, node), size / HOURS_IN_A_MONTH) for kind, size in node.disks_gb.items()]
        extras += [(attached(model, node), count) for model, count in node.gpus.items()]
        if machine is None or any(price is None for price, _ in extras):
            return NodePrice(group=node.group, machine=node.machine)
        added = way_out + sum((price or 0) * count for price, count in extras)
        return NodePrice(group=node.group, machine=node.machine, by_zone={EVERY_ZONE: machine}, extras=added)

    found = {name: price_of(node) for name, node in wanted.node_types.items()}
    sources = {
        OWN_SOURCE if node.own_price else f"Google Cloud's list prices of {dated}"
        for node in wanted.node_types.values()
    }
    return Prices(node_types=found, source=" and ".join(sorted(sources)), notes=list(notes), looked_up=time.time())


@cache
def regions() -> list[str]:
    with TABLE.open(newline="") as file:
        return next(csv.reader(file))[1:]


@cache
def _table(region: str) -> tuple[str, dict[str, str]]:
    with TABLE.open(newline="") as file:
        (dated, *columns), *rows = csv.reader(file)
    return dated, {row[0]: row[columns.index(region) + 1] for row in rows if region in columns}
