"""Machines that a user has reserved, as the cloud describes them."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

from pydantic import BaseModel

from rayform.core.times import duration


class Reservation(BaseModel):
    id: str
    zone: str = ""
    """Empty if the deployer may not read the reservation. It is then used as an ordinary one."""
    machine: str = ""
    is_prepaid: bool = False
    """A Capacity Block, or on GCP one whose machines are bound to it. These have a market of their own."""
    is_active: bool = True
    starts: float | None = None
    ends: float | None = None
    nodes_end_early_by: int = 0
    placement_group: str | None = None

    def __str__(self) -> str:
        if not self.zone:
            return f"The reservation {self.id} could not be read, so it is taken for an ordinary one."
        now, times = time.time(), []
        if self.starts:
            times.append(f"{'starts' if self.starts > now else 'started'} {_when(self.starts)}")
        times.append(f"{'ends' if self.ends > now else 'ended'} {_when(self.ends)}" if self.ends else "has no end")
        early = f" Its nodes are ended {duration(self.nodes_end_early_by)} before that." * bool(self.nodes_end_early_by)
        return f"The reservation {self.id} in {self.zone} {' and '.join(times)}.{early}"

    def problems(self, machine: str, is_needed_now: bool) -> Iterator[str]:
        if self.machine not in ("", machine):
            yield f"{self.id} holds {self.machine}, and not {machine}; put that first under machine"
        is_over = self.ends and self.ends - self.nodes_end_early_by < time.time()
        if is_needed_now and (is_over or not self.is_active):
            yield f"{self.id} has no machines now; set the group's min to 0, or deploy while it runs. {self}"


def _when(timestamp: float) -> str:
    left = timestamp - time.time()
    distance = f"in {duration(left)}" if left > 0 else f"{duration(-left)} ago"
    return f"at {datetime.fromtimestamp(timestamp, UTC):%H:%M UTC on %Y-%m-%d} ({distance})"
