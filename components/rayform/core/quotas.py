"""Adds up what a spec needs of a cloud's quotas."""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import reduce
from typing import TypeAlias

from rayform.core.machines import Choice, choices
from rayform.spec import ClusterSpec

OneNode: TypeAlias = Callable[[Choice], Mapping[str, int]]
"""What one node counts against each quota."""


def needs_at_most(spec: ClusterSpec, one_node: OneNode) -> Counter[str]:
    """With each group at its max, on the choice that weighs most."""
    return sum((reduce(operator.or_, each) for each in _by_group(spec, one_node, "max")), Counter())


def needs_at_least(spec: ClusterSpec, one_node: OneNode) -> Counter[str]:
    """With each group at its min, on the choice that weighs least."""
    return sum((reduce(operator.and_, each) for each in _by_group(spec, one_node, "min")), Counter())


def _by_group(spec: ClusterSpec, one_node: OneNode, size: str) -> list[list[Counter[str]]]:
    needs = defaultdict(list)
    for choice in choices(spec):
        nodes = getattr(spec.groups[choice.group], size, 1)
        used = {} if choice.reservation else one_node(choice)  # A reservation has been counted when it was made.
        needs[choice.group].append(Counter({quota: amount * nodes for quota, amount in used.items()}))
    return list(needs.values())
