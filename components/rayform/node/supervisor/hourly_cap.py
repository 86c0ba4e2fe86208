"""The autoscaler's last check before a launch.

The supervisor's limits keep each group under `budget.hourly`, but two groups may grow in the same round.
"""

from __future__ import annotations

import json
import threading
import time
from collections import Counter
from collections.abc import Callable

from .. import paths
from ..ledger import Billed, running_by_type
from ..messages import ClusterMetadata
from .meter import current_prices

OVER_BUDGET = "would take the cost over budget.hourly"
_LISTED_WITHIN = 30
"""Seconds after a launch in which the cloud's listing may still lack the nodes."""


class HourlyCap:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._expected, self._under_way = Counter[str](), Counter[str]()
        self._last_launch: dict[str, float] = {}

    def launch(
        self, node_type: str, count: int, listing: Callable[[], list[Billed]], create: Callable[[int], object]
    ) -> None:
        """Creates as many of the nodes as fit, and raises if that is not all."""
        metadata = ClusterMetadata.in_config(json.loads(paths.ray_config().read_text()))
        if not metadata.budget.hourly or not (prices := current_prices()):
            create(count)
            return
        with self._lock:
            running = self._running(listing())
            allowed = int(min(count, prices.room_for(node_type, metadata.budget.hourly, running, metadata.minimums)))
            self._expected[node_type] = running[node_type] + allowed
            self._under_way[node_type] += 1
        is_created = False
        try:
            if allowed:
                create(allowed)
                is_created = True
        finally:
            with self._lock:
                self._under_way[node_type] -= 1
                if is_created:
                    self._last_launch[node_type] = time.monotonic()
                else:
                    self._expected[node_type] -= allowed
        if allowed < count:
            raise RuntimeError(f"{count - allowed} more {OVER_BUDGET}")

    def _running(self, listing: list[Billed]) -> Counter[str]:
        recent = {name for name, at in self._last_launch.items() if time.monotonic() - at < _LISTED_WITHIN}
        expected = Counter({name: self._expected[name] for name in recent | set(+self._under_way)})
        return running_by_type(listing) | expected
