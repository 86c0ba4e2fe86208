"""Finds the work that would wait for ever, as no node that the cluster can have would take it.

Ray calls work infeasible also when it only waits for a group that is at its max.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rayform.core.plan import RayConfig
from rayform.node.messages import Bundle, ClusterStatus, Demand, RayNode

# Only a running node has these, or only it knows how much of them there is.
_RAYS_OWN_RESOURCES = ("node:", "object_store_memory", "bundle")
_RAYS_OWN_LABELS = "ray.io/"
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Capacity:
    """One kind of node."""

    group: str
    most: int
    """How many nodes the group can have, of all its kinds together."""
    resources: Mapping[str, float]
    labels: Mapping[str, str]

    @classmethod
    def of(cls, node: RayNode, group: str, most: int) -> "Capacity":
        return cls(group, most, node.resources, node.labels)

    def has(self, resource: str) -> float:
        # The config leaves the memory out where Ray finds it by itself.
        return self.resources.get(resource, float("inf") if resource == "memory" else 0)

    def takes(self, bundle: Bundle) -> bool:
        rules = [each for each in bundle.labels if not each.key.startswith(_RAYS_OWN_LABELS)]
        return self.room_for(bundle) >= 1 and all((self.labels.get(r.key) in r.values) != r.excludes for r in rules)

    def room_for(self, bundle: Bundle) -> float:
        shares = (self.has(name) / amount for name, amount in _needs(bundle).items())
        return min(shares, default=float("inf")) + _ROUNDING


def capacities_of(status: ClusterStatus, config: RayConfig) -> list[Capacity]:
    found, types = [], config["available_node_types"]
    for group, limits in status.groups.items():
        most = 1 if group == "head" else limits.max
        for name in limits.node_types if most else ():
            # Where the last update failed, the head may have a type that the stack's config has lost.
            found += [Capacity(group, most, types[name]["resources"], types[name]["labels"])] if name in types else []
            found += [Capacity.of(node, group, most) for node in status.nodes if node.node_type == name]
    return found


def why_unrunnable(demand: Demand, capacities: Sequence[Capacity]) -> str | None:
    bundles = demand.bundles
    if demand.strategy == "STRICT_PACK":
        together = sum((Counter(each.resources) for each in bundles), Counter[str]())
        bundles = [Bundle(resources=together, labels=[rule for each in bundles for rule in each.labels])]
    what = "a placement group" if demand.strategy else "a task or actor"
    for bundle in bundles:
        if not any(each.takes(bundle) for each in capacities):
            return f"{what} can never run: it needs {_words(bundle)} on one node, and {_why_none(bundle, capacities)}"
        most_on_one = 1 if demand.strategy == "STRICT_SPREAD" else len(bundles)
        room: dict[str, int] = {}
        for each in filter(lambda each: each.takes(bundle), capacities):
            room[each.group] = max(room.get(each.group, 0), int(min(most_on_one, each.room_for(bundle))) * each.most)
        if (count := bundles.count(bundle)) > sum(room.values()):
            return (
                f"{what} can never run: it needs {count} times {_words(bundle)}, and the cluster at its largest has"
                f" room for {sum(room.values())}"
            )
    return None


def _needs(bundle: Bundle) -> dict[str, float]:
    """Work inside a placement group asks for that group's own resources, which Ray has checked already."""
    return {
        name: amount
        for name, amount in bundle.resources.items()
        if amount and not name.startswith(_RAYS_OWN_RESOURCES) and "_group_" not in name
    }


def _amount(resource: str, amount: float) -> str:
    if resource.startswith("accelerator_type:"):
        return f"a GPU of type {resource.partition(':')[2]}"
    return f"{amount / 2**30:.3g} GiB of memory" if resource == "memory" else f"{amount:g} {resource}"


def _words(bundle: Bundle) -> str:
    labels = [f"the label {rule.key}{'!' * rule.excludes}={' or '.join(rule.values)}" for rule in bundle.labels]
    return " and ".join([*(_amount(*each) for each in sorted(_needs(bundle).items())), *labels])


def _why_none(bundle: Bundle, capacities: Sequence[Capacity]) -> str:
    for resource, amount in sorted(_needs(bundle).items()):
        if (most := max((each.has(resource) for each in capacities), default=0)) + _ROUNDING < amount:
            return f"the largest has {_amount(resource, most)}" if most else f"no group has any {resource}"
    return "no group has that"
