"""What a cluster is billed for, and at which prices. All amounts are US dollars, and all rates are by the hour."""

from __future__ import annotations

import math
from collections.abc import Mapping

from pydantic import BaseModel

PRICES = "prices.json"
"""The launcher sends it beside the config. In the config, a price that moves would be a change for Pulumi."""
EVERY_ZONE = ""
_ROUNDING = 1e-9


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.{2 if amount >= 1 or round(amount, 2) == round(amount, 4) else 3 if amount >= 0.01 else 4}f}"


class Caps(BaseModel):
    hourly: float | None = None
    total: float | None = None


class Billable(BaseModel):
    """One node type."""

    group: str
    machine: str = ""
    is_spot: bool = False
    max_price: float | None = None
    own_price: float | None = None
    """The group's `price`, which stands for all but the address."""
    gpus: dict[str, int] = {}
    """Those that the machine's price does not include, by model."""
    disks_gb: dict[str, int] = {}
    """By the cloud's name for the kind of disk."""


class Billables(BaseModel):
    """All that a price depends on. It follows from the spec alone."""

    node_types: dict[str, Billable] = {}
    region: str = ""
    zones: list[str] = []
    """Empty if nodes may be in any."""
    has_addresses: bool = False
    has_nat: bool = False


class NodePrice(BaseModel):
    group: str
    machine: str = ""
    by_zone: dict[str, float] = {}
    """For the machine. It is empty if any part of the node has no known price."""
    extras: float = 0
    """For the disks, the address and added GPUs."""
    max_price: float | None = None
    follows_the_market: bool = False

    def in_zone(self, zone: str) -> float | None:
        """Any other zone gets the dearest one's price."""
        if not self.by_zone:
            return None
        return min(self.by_zone.get(zone, max(self.by_zone.values())), self.max_price or math.inf) + self.extras

    @property
    def most(self) -> float | None:
        return self.in_zone(EVERY_ZONE)


class Prices(BaseModel):
    node_types: dict[str, NodePrice] = {}
    """Each group's best choice comes first."""
    standing: float = 0
    """What bills also with no node."""
    source: str = ""
    notes: list[str] = []
    """What had to be assumed, and why a price is not known."""
    looked_up: float = 0

    @property
    def is_free(self) -> bool:
        return all(each.most == 0 for each in self.node_types.values())

    def choices_of(self, group: str) -> list[NodePrice]:
        return [each for each in self.node_types.values() if each.group == group]

    def on_top_of(self, earlier: Prices) -> Prices:
        """Keeps the earlier prices of nodes that may still be running, and those that could not be looked up now."""
        kept = {
            name: old
            for name, old in earlier.node_types.items()
            if not (new := self.node_types.get(name)) or (not new.by_zone and new.machine == old.machine)
        }
        return self.model_copy(update={"node_types": self.node_types | kept})

    def room_for(self, node_type: str, hourly: float, running: Mapping[str, int], minimums: Mapping[str, int]) -> float:
        """How many more such nodes fit under the cap, leaving enough for the other groups' minimums."""
        own = self.node_types.get(node_type)
        if not own or own.most is None:
            return 0
        left, missing = hourly - self.standing, dict(minimums)
        for name, count in running.items():
            if known := self.node_types.get(name):
                left -= count * (known.most or 0)
                missing[known.group] = missing.get(known.group, 0) - count
        for group, count in missing.items():
            if group != own.group and count > 0:
                left -= count * next((each.most or 0 for each in self.choices_of(group)), 0)
        return max(0, math.floor(left / own.most + _ROUNDING)) if own.most else math.inf
