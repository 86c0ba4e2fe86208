"""Works out when a node ends itself. Pure: the agent feeds it what it sees and the time."""

from __future__ import annotations

from dataclasses import dataclass

from .messages import BUDGET_USED_UP, ENDING_NOTICE, Message, Report

DEBUGGING_TIME = 2 * 60 * 60
"""For how long a head whose set-up failed waits for someone to look at it."""
ORPHAN_TIME = 45 * 60
"""An autoscaler removes a worker after 30 minutes without Ray. One that is still there has lost its head."""


@dataclass
class ShutdownClock(Message):
    """The agent keeps it on the disk, so that it holds across reboots."""

    last_used: float = 0
    started: float = 0
    """When Ray first ran here."""
    idle: int = 0
    after: int = 0
    limits_changed: float = 0
    budget_ends: float = 0

    def learn(self, report: Report, now: float) -> None:
        if (report.idle, report.after) != (self.idle, self.after):
            self.idle, self.after, self.limits_changed = report.idle, report.after, now
        self.started, self.budget_ends = report.started, report.budget_ends
        self.last_used = max(self.last_used, report.last_used, self.limits_changed)

    def heads_end(self) -> tuple[float, str]:
        """When the cluster ends unless it is used, and why. The time is zero if it never does."""
        if not self.started:
            return self.last_used + DEBUGGING_TIME, "the head's set-up did not finish"
        ends = []
        if self.idle:
            ends.append((self.last_used + self.idle, "shutdown.idle has passed"))
        if self.after or self.budget_ends:
            ends.append(self.latest_end())
        return min(ends, default=(0, ""))

    def latest_end(self) -> tuple[float, str]:
        """As `heads_end`, however busy the cluster is."""
        # A limit that is already past when it is set still leaves time to read the warning, and to undo it.
        soonest = self.limits_changed + min(self.after, ENDING_NOTICE)
        ends = [(max(self.started + self.after, soonest), "shutdown.after has passed")] if self.after else []
        return min(ends + [(self.budget_ends, BUDGET_USED_UP)] * bool(self.budget_ends), default=(0, ""))

    def is_orphan(self, now: float) -> bool:
        return now - self.last_used >= ORPHAN_TIME
