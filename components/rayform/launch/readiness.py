"""Waits until the cluster is usable. `ray up` itself returns as soon as the head's commands have run."""

import time
from collections.abc import Collection

from rayform.launch.errors import LaunchError
from rayform.launch.fleet import Fleet
from rayform.launch.progress import say
from rayform.launch.status import HeadUnreachableError, Status, read_status, run_on_head

RAY_LOGS = '"${RAY_TMPDIR:-/tmp}"/ray/session_latest/logs'
_WAIT_SECONDS = 30


def wait_until_usable(fleet: Fleet, deadline: float, removed: Collection[str] = ()) -> Status:
    """Ray lists a `removed` node as alive until it has missed its health checks."""
    said = ""
    while True:
        head = fleet.head()
        if not head:
            raise LaunchError("the head was terminated before the workers had joined")
        try:
            status = read_status(fleet, head, f"--wait={max(0, min(_WAIT_SECONDS, deadline - time.monotonic())):.1f}")
        except HeadUnreachableError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(fleet.poll_seconds)
            continue
        waited = not status.usable
        status.nodes = [node for node in status.nodes if node.instance not in removed]
        if status.usable:
            return status
        if not waited:
            time.sleep(fleet.poll_seconds)
        if not status.autoscaler_running:
            log = run_on_head(fleet, head, f"tail -q -n 15 {RAY_LOGS}/monitor.log {RAY_LOGS}/monitor.err || true")
            raise LaunchError(f"Ray's autoscaler is not running on the head. Its log ends:\n{log}")
        cause = hopeless(status, fleet) or (time.monotonic() >= deadline and "launch_timeout passed")
        if cause:
            lines = [f"{cause}; workers alive: {_counts(status)}", *(f"  {line}" for line in troubles(status, fleet))]
            raise LaunchError("\n".join(lines))
        if (progress := "; ".join([_counts(status), *troubles(status, fleet)])) != said:
            say(f"Waiting for workers: {progress}")
            said = progress


def hopeless(status: Status, fleet: Fleet) -> str | None:
    """Why waiting longer would not help, if that is so."""
    for name in status.short_groups:
        if trouble := status.troubles.get(name):
            if trouble.paused:
                return "workers started but could not join, so no more are launched"
            advice = [fleet.advice_on(trouble.refusals.get(each, "")) for each in status.groups[name]["node_types"]]
            if all(each and trouble.seconds >= each.lasting_after for each in advice):
                return "the cloud keeps refusing to launch workers"
    return None


def troubles(status: Status, fleet: Fleet) -> list[str]:
    """Why groups are not growing, each with its mend."""
    lines = []
    for name, trouble in status.troubles.items():
        for node_type, reason in trouble.refusals.items():
            advice = fleet.advice_on(reason)
            lines.append(f"group {node_type}: {reason}" + (f" -> {advice.mend}" if advice else ""))
        if trouble.failure:
            lines.append(f"group {name}: {trouble.failure}")
    return lines


def _counts(status: Status) -> str:
    counts = [f"{name} {status.alive(name)}/{status.groups[name]['min']}" for name in status.short_groups]
    return ", ".join(counts) or "the autoscaler is starting"
