"""What `rayform status` shows of a cluster's cost."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

from rayform.launch.fleet import Node
from rayform.node.ledger import Ledger
from rayform.node.messages import ClusterStatus
from rayform.node.prices import Caps, dollars


class Cost(BaseModel):
    hourly: float | None
    """None if a running node has no known price."""
    total: float | None
    unpriced_hours: float = 0
    """The node-hours that the total leaves out, as their price was not known. If those are all, it is None."""

    @property
    def so_far(self) -> str:
        return "at least " * bool(self.total and self.unpriced_hours) + dollars(self.total)


class GroupCost(Cost):
    node_hours: float


class Spending(Cost):
    since: float
    groups: dict[str, GroupCost]
    network: Cost | None
    budget: Caps
    source: str

    @classmethod
    def of(cls, status: ClusterStatus, nodes: Sequence[Node]) -> "Spending | None":
        """The head's ledger is some seconds old, so it is brought up to date with this listing."""
        if not status.prices:
            return None
        ledger = status.ledger or Ledger()
        ledger.update([node.billed for node in nodes if node.running], status.prices, status.time)
        groups = {}
        for name, spent in sorted(ledger.groups.items(), key=lambda each: (each[0] != "head", each[0])):
            rates = [line.rate for line in ledger.running if line.group == name]
            groups[name] = GroupCost(
                hourly=None if None in rates else sum(filter(None, rates)),
                total=spent.dollars or (None if spent.unpriced_seconds else 0),
                unpriced_hours=spent.unpriced_seconds / 3600,
                node_hours=spent.node_seconds / 3600,
            )
        unpriced = sum(each.unpriced_hours for each in groups.values())
        return cls(
            hourly=None if any(each.hourly is None for each in groups.values()) else ledger.rate,
            total=ledger.total or (None if unpriced else 0),
            unpriced_hours=unpriced,
            since=ledger.since,
            groups=groups,
            network=Cost(hourly=ledger.standing_rate, total=ledger.standing_dollars)
            if ledger.standing_dollars
            else None,
            budget=status.budget,
            source=status.prices.source,
        )

    def __str__(self) -> str:
        hourly, total = (f" (the budget is {dollars(cap)})" if cap else "" for _, cap in self.budget)
        since = f"{datetime.fromtimestamp(self.since):%Y-%m-%d %H:%M}"
        return f"An hour now costs {dollars(self.hourly)}{hourly}. The total since {since} is {self.so_far}{total}."
