"""What the agent and its supervisor say to each other, one line of JSON at a time.

During an update the two may come from different releases, so every field has a default and unknown ones are ignored.
"""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, fields
from typing import Optional, TypeVar

T = TypeVar("T", bound="Message")

ENDING_NOTICE = 5 * 60
"""For how many seconds users are warned before a cluster ends itself."""
BUDGET_USED_UP = "budget.total is used up"


@dataclass
class Message:
    def to_line(self) -> bytes:
        return json.dumps(asdict(self)).encode() + b"\n"

    @classmethod
    def from_line(cls: type[T], line: bytes) -> T:
        given = json.loads(line)
        return cls(**{each.name: given[each.name] for each in fields(cls) if each.name in given})


@dataclass
class Heartbeat(Message):
    """From the agent. The supervisor passes it on to Ray's store, where `status` finds it."""

    time: float = 0
    disk_free_mb: Optional[int] = None
    ends_at: float = 0
    """When the cloud takes a spot worker back, or when a head ends its cluster. Zero if no end is in sight."""
    ends_because: str = ""
    ends_by: float = 0
    ends_by_because: str = "shutdown.after has passed"
    """When and why the cluster ends, however busy it is."""
    in_use: str = ""
    """What keeps the cluster from being idle."""
    unsure_because: str = ""
    """Why the agent cannot tell whether the cluster is idle."""
    autoscaler_silent_for: float = 0
    """Filled in by the supervisor."""


@dataclass
class Report(Message):
    """From the head's supervisor: all that the agent needs to enforce `shutdown` and `budget.total`."""

    started: float = 0
    idle: int = 0
    after: int = 0
    """The spec's two limits in seconds, or zero."""
    in_use: str = ""
    last_used: float = 0
    unsure_because: str = ""
    end_now_because: str = ""
    budget_ends: float = 0
    """When `budget.total` is used up at today's rate, or zero."""
