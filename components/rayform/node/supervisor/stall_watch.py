"""Notices an autoscaler that is alive but no longer works. Pure: the supervisor feeds it what it sees and the time."""

from __future__ import annotations

from dataclasses import dataclass

STALLED_AFTER = 3 * 60
"""Seconds. A round takes a few, or up to two minutes while the cloud throttles its listing."""


@dataclass
class StallWatch:
    _round: int | None = None
    _since: float = 0

    def has_stalled(self, autoscaler_round: int, now: float) -> bool:
        """True once for each STALLED_AFTER seconds in which the autoscaler has finished no round."""
        stalled = autoscaler_round == self._round and now - self._since >= STALLED_AFTER
        if stalled or autoscaler_round != self._round:
            self._round, self._since = autoscaler_round, now
        return stalled

    def silent_for(self, now: float) -> float:
        return 0 if self._round is None else now - self._since
