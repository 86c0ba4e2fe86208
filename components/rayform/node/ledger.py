"""The record of what a cluster has cost. Pure: it is fed the cloud's listings and the time.

It is saved on heads and in buckets, so no field is ever renamed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import BaseModel

from .prices import Prices

LEDGER = "spending.json"
_HOUR = 3600
_LONGEST_GUESS = 60
"""Seconds that are charged for a node which has left the listing at some unknown time."""
_LISTED_AFTER_ITS_END = 3 * _HOUR
"""EC2 lists a terminated instance for about an hour."""


@dataclass(frozen=True)
class Billed:
    """A node in the cloud's listing."""

    id: str
    node_type: str
    zone: str
    start: float
    end: float | None = None


def running_by_type(listing: Iterable[Billed]) -> Counter[str]:
    return Counter(each.node_type for each in listing if each.end is None)


class Line(BaseModel):
    node_type: str
    rate: float | None
    until: float
    """Up to when it has been charged."""
    is_open: bool = True

    @property
    def group(self) -> str:
        return self.node_type.partition("--")[0]


class Spent(BaseModel):
    dollars: float = 0
    node_seconds: float = 0
    unpriced_seconds: float = 0


class Ledger(BaseModel):
    since: float = 0
    until: float = 0
    groups: dict[str, Spent] = {}
    nodes: dict[str, Line] = {}
    standing_rate: float = 0
    standing_dollars: float = 0
    warned_of: float = 0
    """The `budget.total` of which the jobs have been told that most is spent."""
    ended_by: float = 0
    """The `budget.total` that has ended the cluster. That happens just before it is reached."""

    def update(self, listing: Iterable[Billed], prices: Prices, now: float) -> None:
        listed = {each.id: each for each in listing}
        if not self.since:
            # Nodes that had ended by then may be those of a stack that was destroyed.
            self.since = self.until = min((each.start for each in listed.values() if each.end is None), default=now)
            self.standing_rate = prices.standing
        now = max(now, self.until)
        for node in listed.values():
            self._note(node, prices, now)
        for id_, line in list(self.nodes.items()):
            if id_ not in listed and line.is_open:
                self._charge(line, line.until + min((now - line.until) / 2, _LONGEST_GUESS))
                line.is_open = False
            elif id_ not in listed and now - line.until > _LISTED_AFTER_ITS_END:
                del self.nodes[id_]
        self.standing_dollars += self.standing_rate * (now - self.until) / _HOUR
        self.standing_rate, self.until = prices.standing, now

    def _note(self, node: Billed, prices: Prices, now: float) -> None:
        price = prices.node_types.get(node.node_type)
        rate = price.in_zone(node.zone) if price else None
        if node.id not in self.nodes and node.end is not None and node.end <= self.since:
            return
        line = self.nodes.setdefault(node.id, Line(node_type=node.node_type, rate=rate, until=self.since))
        line.until = max(line.until, node.start)
        self._charge(line, now if node.end is None else max(node.start, node.end))
        line.is_open = node.end is None
        if rate is not None:
            line.rate = rate

    def _charge(self, line: Line, until: float) -> None:
        """An earlier time takes back what was charged too much."""
        spent, seconds = self.groups.setdefault(line.group, Spent()), until - line.until
        spent.node_seconds += seconds
        spent.dollars += (line.rate or 0) * seconds / _HOUR
        spent.unpriced_seconds += seconds * (line.rate is None)
        line.until = until

    @property
    def running(self) -> list[Line]:
        return [line for line in self.nodes.values() if line.is_open]

    @property
    def counts(self) -> Counter[str]:
        return Counter(line.node_type for line in self.running)

    @property
    def rate(self) -> float:
        """Like `total`, it leaves out the nodes that have no known price."""
        return self.standing_rate + sum(line.rate or 0 for line in self.running)

    @property
    def total(self) -> float:
        return self.standing_dollars + sum(each.dollars for each in self.groups.values())

    def reaches(self, total: float) -> float:
        """When it has or will have cost so much at today's rate. Zero if that is never."""
        if self.total >= total or self.ended_by >= total:
            return self.until
        return self.until + (total - self.total) / self.rate * _HOUR if self.rate else 0
