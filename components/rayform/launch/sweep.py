"""Removes every node of a cluster, whatever state it and Ray are in."""

import itertools
import time
from collections.abc import Callable

from rayform.launch.errors import LaunchError
from rayform.launch.fleet import Fleet, Node

_PATIENCE_SECONDS = 30 * 60
_QUICK_TURNS = 8


def sweep(fleet: Fleet, only: Callable[[Node], bool] = lambda node: True) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    asked: set[str] = set()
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
        new = [node for node in nodes if node.running or node.id not in asked]
        # The head first, or it replaces the workers.
        for batch in ([n for n in new if n.is_head], [n for n in new if not n.is_head]):
            if batch:
                fleet.terminate(batch)
        asked.update(node.id for node in new)
        time.sleep(fleet.poll_seconds / 4 if nodes and turn <= _QUICK_TURNS else fleet.poll_seconds)
