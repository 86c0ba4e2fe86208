"""AWS's prices, from its Pricing API and its spot price history. Answers are kept in the user's cache folder."""

import contextlib
import json
import os
import time
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import date
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import BaseModel, TypeAdapter

from rayform.aws.policies import partition
from rayform.core.cost import HOURS_IN_A_MONTH, OWN_SOURCE, billable_types, own_price
from rayform.core.machines import Choice
from rayform.node import atomic
from rayform.node.clouds.ec2_billing import spot_prices
from rayform.node.prices import EVERY_ZONE, Billable, Billables, NodePrice, Prices
from rayform.spec import ClusterSpec, Group

OpenClient: TypeAlias = Callable[[str, str], Any]
"""Takes a service and a region."""
ByZone: TypeAlias = dict[str, float]

_ADDRESS = 0.005
"""It is the same in every region."""
_US_GP3, _US_NAT = 0.08, 0.045
_SPOT_IS_FRESH_FOR, _LIST_IS_FRESH_FOR = 3600, 24 * 3600
_STANDS_IN_FOR = 30 * 24 * 3600
"""For how many seconds an old answer is used when AWS gives no new one."""
_ONE_ROW = {
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}
"""A machine type has a row for each licence, tenancy and kind of reservation."""


class _Answer(BaseModel):
    time: float
    prices: ByZone


_ANSWERS = TypeAdapter(dict[str, _Answer])


def billables(spec: ClusterSpec) -> Billables:
    def parts(choice: Choice, group: Group) -> dict[str, object]:
        disks, more = Counter(gp3=group.disk_gb), group.node_config.get("BlockDeviceMappings")
        for each in more if isinstance(more, list) else ():
            if isinstance(each, dict) and isinstance(disk := each.get("Ebs"), dict):
                size = disk.get("VolumeSize")
                disks[str(disk.get("VolumeType", "gp2"))] += size if isinstance(size, int) else 0
        return {"disks_gb": dict(disks)}

    assert spec.aws
    return Billables(
        node_types=billable_types(spec, parts),
        region=spec.aws.region,
        zones=sorted(spec.aws.zones),
        has_addresses=not spec.aws.network.private,
        has_nat=spec.aws.network.private,
    )


def prices(wanted: Billables, open_client: OpenClient | None) -> Prices:
    """With no way to AWS, it has the spec's own prices and those that were looked up a short while ago."""
    listed = _PriceList(wanted.region, open_client)

    def price_of(node: Billable) -> NodePrice:
        address = _ADDRESS * wanted.has_addresses
        if node.own_price:
            return own_price(node, address)
        by_zone = listed.spot(node.machine) if node.is_spot else listed.on_demand(node.machine)
        by_zone = {zone: each for zone, each in by_zone.items() if zone in wanted.zones} or by_zone
        monthly = {kind: listed.disk(kind) for kind in node.disks_gb} if by_zone else {}
        return NodePrice(
            group=node.group,
            machine=node.machine,
            by_zone={} if None in monthly.values() else by_zone,
            extras=address
            + sum(node.disks_gb[kind] * (each or 0) for kind, each in monthly.items()) / HOURS_IN_A_MONTH,
            max_price=node.max_price,
            follows_the_market=node.is_spot,
        )

    found = {name: price_of(node) for name, node in wanted.node_types.items()}
    standing = listed.nat() + _ADDRESS if wanted.has_nat else 0
    listed.save()
    has_own = any(node.own_price for node in wanted.node_types.values())
    asked = [f"AWS's Pricing and spot price APIs, on {date.fromtimestamp(min(listed.times))}"] if listed.times else []
    source = " and ".join(asked + [OWN_SOURCE] * has_own)
    return Prices(node_types=found, standing=standing, source=source, notes=list(listed.notes), looked_up=time.time())


class _PriceList:
    def __init__(self, region: str, open_client: OpenClient | None) -> None:
        self._region, self._open = region, open_client and cache(open_client)
        self._file = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", f"rayform/prices-{region}.json")
        self._saved: dict[str, _Answer] = {}
        with contextlib.suppress(OSError, ValueError):
            self._saved = _ANSWERS.validate_json(self._file.read_bytes())
        self._new: dict[str, _Answer] = {}
        self._failed: set[str] = set()
        self.times: list[float] = []
        self.notes: dict[str, None] = {}

    def on_demand(self, machine: str) -> ByZone:
        return self._listed(machine, _ONE_ROW | {"instanceType": machine})

    def spot(self, machine: str) -> ByZone:
        def ask(ec2: Any) -> ByZone:
            return spot_prices(ec2, [machine]).get(machine, {})

        return self._answer(f"spot {machine}", _SPOT_IS_FRESH_FOR, ("ec2", self._region), ask)

    def disk(self, kind: str) -> float | None:
        """For a GB and a month."""
        found = self._listed(kind, {"productFamily": "Storage", "volumeApiName": kind}).get(EVERY_ZONE)
        return found or (self._in_the_us("Disks are", _US_GP3) if kind == "gp3" else None)

    def nat(self) -> float:
        found = self._listed("NAT", {"productFamily": "NAT Gateway"}, usage="NatGateway-Hours").get(EVERY_ZONE)
        return found or self._in_the_us("The NAT gateway is", _US_NAT)

    def save(self) -> None:
        with contextlib.suppress(OSError):
            if self._new:
                self._file.parent.mkdir(parents=True, exist_ok=True)
                atomic.write_text(self._file, _ANSWERS.dump_json(self._saved | self._new).decode())

    def _in_the_us(self, subject: str, price: float) -> float:
        self.notes[f"{subject} counted at the price in the US, as the region's could not be looked up."] = None
        return price

    def _listed(self, key: str, filters: Mapping[str, str], usage: str = "") -> ByZone:
        if partition(self._region) not in ("aws", "aws-us-gov"):
            self.notes[f"The Pricing API has no prices in dollars for {self._region}."] = None
            return {}
        ask = partial(_ask_for_product, {**filters, "regionCode": self._region}, usage)
        return self._answer(key, _LIST_IS_FRESH_FOR, ("pricing", "us-east-1"), ask)

    def _answer(self, key: str, fresh_for: int, where: tuple[str, str], ask: Callable[[Any], ByZone]) -> ByZone:
        answer = self._new.get(key) or self._saved.get(key)
        age = time.time() - answer.time if answer else _STANDS_IN_FOR
        if age >= fresh_for and self._open and where[0] not in self._failed:
            from botocore.exceptions import BotoCoreError, ClientError

            try:
                self._new[key] = answer = _Answer(time=time.time(), prices=ask(self._open(*where)))
                age = 0
            except (BotoCoreError, ClientError) as error:
                self._failed.add(where[0])
                self.notes[f"AWS could not be asked for prices: {str(error).splitlines()[0].rstrip('.')}."] = None
        if not answer or not answer.prices or age >= (_STANDS_IN_FOR if self._open else fresh_for):
            return {}
        self.times.append(answer.time)
        return answer.prices


def _ask_for_product(filters: Mapping[str, str], usage: str, pricing: Any) -> ByZone:
    terms = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in filters.items()]
    pages = pricing.get_paginator("get_products").paginate(ServiceCode="AmazonEC2", Filters=terms)
    found = [
        float(dimension["pricePerUnit"].get("USD", 0))
        for product in map(json.loads, pages.search("PriceList[]"))
        # A usage type starts with a code for the region, except in us-east-1.
        if not usage or f"-{product['product']['attributes'].get('usagetype')}".endswith(f"-{usage}")
        for term in product["terms"].get("OnDemand", {}).values()
        for dimension in term["priceDimensions"].values()
    ]
    return {EVERY_ZONE: max(found)} if any(found) else {}
