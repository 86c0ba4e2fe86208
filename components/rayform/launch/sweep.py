"""Removes every node of a cluster, whatever state it and Ray are in."""

import itertools
import time
from collections.abc import Callable

from rayform.core.errors import LaunchError
from rayform.launch.fleet import Fleet, Node

_PATIENCE_SECONDS = 30 * 60
_QUICK_TURNS = 8
# A cloud may put a delete off, or accept it and fail later. Asking at every turn would use up its rate limit.
_ASK_AGAIN_IF_RUNNING = 3
_ASK_AGAIN_IF_NOT = 15
"""Both count the fleet's poll intervals."""


def sweep(fleet: Fleet, only: Callable[[Node], bool] = lambda node: True) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    asked_at: dict[str, float] = {}

    def is_due(node: Node) -> bool:
        polls = _ASK_AGAIN_IF_RUNNING if node.running else _ASK_AGAIN_IF_NOT
        return node.id not in asked_at or time.monotonic() - asked_at[node.id] >= polls * fleet.poll_seconds

    # Listings lag. A worker that the head launched in its last moment may show only in the second one.
    empty_listings = 0
    for turn in itertools.count(1):
        nodes = list(filter(only, fleet.nodes()))
        empty_listings = 0 if nodes else empty_listings + 1
        if empty_listings == 2:
            return
        if time.monotonic() > deadline:
            ids = ", ".join(node.id for node in nodes)
            raise LaunchError(f"these nodes are still not gone: {ids}. Try again.")
        due = list(filter(is_due, nodes))
        # The head first, or it replaces the workers.
        for batch in ([n for n in due if n.is_head], [n for n in due if not n.is_head]):
            if batch:
                fleet.terminate(batch)
        asked_at.update((node.id, time.monotonic()) for node in due)
        time.sleep(fleet.poll_seconds / 4 if nodes and turn <= _QUICK_TURNS else fleet.poll_seconds)
