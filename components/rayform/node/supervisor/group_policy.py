"""Which of a group's node types may launch, and how many. Pure: the supervisor feeds it events and the time.

Ray has limits per node type, no fallback order for its minimum, and replaces a failing node for ever.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..clouds.ec2_retries import OVERLOADED
from ..messages import Trouble

FAILURES_BEFORE_PAUSE = 3
PAUSES = (10 * 60, 60 * 60, math.inf)
"""Seconds. Two more tries outlast a package index's outage; after them, only an update resumes the group."""
BACK_TO_FIRST_CHOICE = 10 * 60
_NOT_ABOUT_THE_MACHINE = re.compile(
    rf"{OVERLOADED}|IAM Instance Profile|rateLimitExceeded|RATE_LIMIT_EXCEEDED|HttpError (429|50\d)"
)
"""Errors that any other choice would get too. Moving on would only swap spot machines for dearer ones."""


@dataclass
class GroupPolicy:
    node_types: Sequence[str]
    _refusals: dict[str, str] = field(default_factory=dict)
    _refused_since: float = 0
    _failure: str = ""
    _choice: int = 0
    _chosen_at: float = 0
    _failures: int = 0
    _pauses: int = 0
    _paused_until: float = 0
    _seen: set[str] = field(default_factory=set)

    def refused(self, node_type: str, reason: str, now: float) -> None:
        """Notes that the cloud would not launch this type."""
        self._refused_since = self._refused_since if self._refusals else now
        self._refusals[node_type] = reason
        if node_type == self.node_types[self._choice] and not _NOT_ABOUT_THE_MACHINE.search(reason):
            self._choice, self._chosen_at = (self._choice + 1) % len(self.node_types), now

    def failed(self, reason: str, alive: int, now: float) -> None:
        """Notes that a node started but could not join."""
        self._failure = reason
        self._failures += 1
        if not self.paused(now) and (alive == 0 or self._pauses or self._failures >= FAILURES_BEFORE_PAUSE):
            self._paused_until = now + PAUSES[min(self._pauses, len(PAUSES) - 1)]
            self._pauses += 1

    def observe(self, alive_ids: set[str]) -> None:
        """Notes which nodes are alive. One that has just joined shows that the group works."""
        if alive_ids - self._seen:
            self._refusals, self._failure = {}, ""
            self._failures, self._pauses, self._paused_until = 0, 0, 0
        self._seen = alive_ids

    def trouble(self, now: float) -> Trouble | None:
        if not self._refusals and not self._failure:
            return None
        seconds = now - self._refused_since if self._refusals else 0
        return Trouble(refusals=self._refusals, seconds=seconds, failure=self._failure, paused=self.paused(now))

    def paused(self, now: float) -> bool:
        return now < self._paused_until

    def limits(
        self, minimum: int, maximum: int, alive: Mapping[str, int], starting: Mapping[str, int], now: float
    ) -> dict[str, tuple[int, int]]:
        """The minimum and maximum of each node type. Types other than the chosen one keep the nodes they have."""
        if now - self._chosen_at > BACK_TO_FIRST_CHOICE:
            self._choice = 0
        chosen = None if self.paused(now) else self.node_types[self._choice]
        limits = {}
        for name in self.node_types:
            if name != chosen:
                count = min(maximum, alive.get(name, 0) + (starting.get(name, 0) if chosen else 0))
                limits[name] = (min(minimum, count), count)
                minimum, maximum = max(0, minimum - count), maximum - count
        return limits | ({chosen: (minimum, maximum)} if chosen else {})
