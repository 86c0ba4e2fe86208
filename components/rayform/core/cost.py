"""What a spec costs by the hour, and whether its budget can hold."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from rayform.core.machines import Choice, choices
from rayform.node.messages import GroupLimits
from rayform.node.prices import EVERY_ZONE, Billable, Billables, Caps, NodePrice, Prices, dollars
from rayform.spec import HEAD, ClusterSpec, Finding, Group, group_key

HOURS_IN_A_MONTH = 730
"""As both clouds count them."""
OWN_SOURCE = "the spec's own prices"


def group_limits(spec: ClusterSpec) -> dict[str, GroupLimits]:
    workers = {name: GroupLimits(min=group.min, max=group.max) for name, group in sorted(spec.workers.items())}
    return {HEAD: GroupLimits(max=0)} | workers


def billable_types(spec: ClusterSpec, parts: Callable[[Choice, Group], Mapping[str, object]]) -> dict[str, Billable]:
    """`parts` gives a node's disks and added GPUs."""
    return {
        each.name: Billable(
            group=each.group,
            machine=each.machine,
            is_spot=bool(each.spot),
            max_price=each.spot.max_price if each.spot else None,
            own_price=spec.groups[each.group].price,
        ).model_copy(update=parts(each, spec.groups[each.group]))
        for each in choices(spec)
    }


def own_price(node: Billable, address: float) -> NodePrice:
    return NodePrice(group=node.group, machine=node.machine, by_zone={EVERY_ZONE: node.own_price or 0}, extras=address)


def own_prices(billables: Billables) -> Prices:
    """For nodes that cost nothing unless the spec says so."""
    found = {name: own_price(node, address=0) for name, node in billables.node_types.items()}
    return Prices(node_types=found, source=OWN_SOURCE, looked_up=time.time())


@dataclass(frozen=True)
class GroupCost:
    name: str
    min: int
    max: int
    choices: list[NodePrice]

    @property
    def first(self) -> float | None:
        return self.choices[0].most

    @property
    def dearest(self) -> float | None:
        known = [each.most for each in self.choices if each.most is not None]
        return max(known) if len(known) == len(self.choices) else None

    @property
    def at_min(self) -> float | None:
        return _times(self.min, self.first)

    @property
    def at_max(self) -> float | None:
        return _times(self.max, self.dearest)


@dataclass(frozen=True)
class Estimate:
    """A figure is None if any price in it is unknown."""

    groups: list[GroupCost]
    prices: Prices

    @classmethod
    def of(cls, groups: Mapping[str, GroupLimits], prices: Prices) -> "Estimate":
        sizes = {name: (1, 1) if name == HEAD else (each.min, each.max) for name, each in groups.items()}
        listed = [GroupCost(name, *size, prices.choices_of(name)) for name, size in sizes.items()]
        return cls([each for each in listed if each.choices], prices)

    @property
    def at_min(self) -> float | None:
        return self._sum([each.at_min for each in self.groups])

    @property
    def at_max(self) -> float | None:
        return self._sum([each.at_max for each in self.groups])

    def __str__(self) -> str:
        idle = dollars(self.prices.standing)
        return f"{idle} with no node, {dollars(self.at_min)} at min and {dollars(self.at_max)} at max"

    def _sum(self, parts: list[float | None]) -> float | None:
        return None if None in parts else self.prices.standing + sum(filter(None, parts))

    def too_dear(self, budget: Caps) -> Iterator[Finding]:
        known = self.prices.standing + sum(each.at_min or 0 for each in self.groups)
        if budget.hourly and round(known, 6) > budget.hourly:
            cause = (
                f"the head and the minimum workers cost {'at least ' * (self.at_min is None)}{dollars(known)} an hour,"
                f" which is more than {dollars(budget.hourly)}"
            )
            yield Finding(("budget", "hourly"), cause, "raise it, lower min, or choose cheaper machines")

    def unpriced(self, budget: Caps) -> Iterator[Finding]:
        for group in self.groups if budget.hourly or budget.total else ():
            if group.at_max is None:
                machine = next(each.machine for each in group.choices if each.most is None)
                cause = f"the budget needs the price of a node with {machine}, and that is not known"
                yield Finding(group_key(group.name, "price"), cause, "set it, in dollars an hour for one node")


@dataclass(frozen=True)
class Allocation:
    """What a site with no prices charges for."""

    node_hours: float
    gpu_hours: float | None
    """None if it depends on the nodes that the job gets."""

    def __str__(self) -> str:
        gpus = "" if self.gpu_hours is None else f" and {round(self.gpu_hours, 2):,g} GPU-hours"
        return f"{round(self.node_hours, 2):,g} node-hours{gpus}"


def caps_of(spec: ClusterSpec) -> Caps:
    return Caps(hourly=spec.budget.hourly, total=spec.budget.total)


def _times(count: int, price: float | None) -> float | None:
    return 0 if not count else None if price is None else count * price
