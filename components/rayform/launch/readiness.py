"""Waits until the cluster is usable. `ray up` itself returns as soon as the head's commands have run."""

import time

from rayform.launch.errors import LaunchError
from rayform.launch.fleet import Fleet
from rayform.launch.progress import say
from rayform.launch.status import HeadUnreachableError, Status, read_status, run_on_head

_AUTOSCALER_LOG = '"${RAY_TMPDIR:-/tmp}"/ray/session_latest/logs/monitor'


def wait_until_usable(fleet: Fleet, deadline: float) -> Status:
    said = ""
    while True:
        head = fleet.head()
        if not head:
            raise LaunchError("the head was terminated before the workers had joined")
        try:
            status = read_status(fleet, head, f"--wait={max(0, min(5, deadline - time.monotonic())):.1f}")
        except HeadUnreachableError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(fleet.poll_seconds)
            continue
        if status.usable:
            return status
        if not status.autoscaler_running:
            log = run_on_head(fleet, head, f"tail -q -n 15 {_AUTOSCALER_LOG}.log {_AUTOSCALER_LOG}.err || true")
            raise LaunchError(f"Ray's autoscaler is not running on the head. Its log ends:\n{log}")
        if any(trouble.paused for name, trouble in status.troubles.items() if name in status.short_groups):
            raise LaunchError(f"workers started but could not join, so no more are launched:\n{_shortfall(status)}")
        if time.monotonic() >= deadline:
            raise LaunchError(f"launch_timeout passed before the workers had joined:\n{_shortfall(status)}")
        if (progress := _counts(status)) != said:
            say(f"Waiting for workers: {progress}")
            said = progress


def _counts(status: Status) -> str:
    counts = [f"{name} {status.alive(name)}/{status.groups[name]['min']}" for name in status.short_groups]
    return ", ".join(counts) or "the autoscaler is starting"


def _shortfall(status: Status) -> str:
    troubles = [f"  group {name}: {trouble.reason}" for name, trouble in status.troubles.items()]
    return "\n".join([f"  {_counts(status)}", *troubles])
