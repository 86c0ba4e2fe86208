"""When the spec's `shutdown` ends the cluster. Pure: the supervisor feeds it what it sees and the time."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class ShutdownClock:
    started: float
    last_busy: float

    def reason(self, idle: int | None, after: int | None, busy: bool, now: float) -> str | None:
        if busy:
            self.last_busy = now
        if after and now - self.started >= after:
            return f"it has run for {after} s"
        if idle and now - self.last_busy >= idle:
            return f"it has been idle for {idle} s"
        return None
