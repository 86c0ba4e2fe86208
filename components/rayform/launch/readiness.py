"""Waits until the cluster is usable. `ray up` itself returns as soon as the head's commands have run."""

import time
from collections.abc import Collection

from rayform.core.errors import LaunchError
from rayform.launch.fleet import Fleet
from rayform.launch.head_client import HeadClient, HeadError
from rayform.launch.process import say
from rayform.node.messages import ClusterStatus

_WAIT_SECONDS = 30


def wait_until_usable(fleet: Fleet, deadline: float, removed: Collection[str] = ()) -> ClusterStatus:
    """Returns once the autoscaler and the minimum workers are alive.

    The `removed` nodes do not count, even if Ray still lists them.
    """
    said = ""
    while True:
        head = fleet.head()
        if not head:
            raise LaunchError("the head was terminated before the workers had joined")
        client = HeadClient(fleet, head, patient=False)
        try:
            status = client.status(wait=max(0, min(_WAIT_SECONDS, deadline - time.monotonic())))
        except HeadError:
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
        if not status.ray_running or status.disk_is_full or not status.dashboard_running:
            raise LaunchError("\n".join(status.head_problems))
        if not status.autoscaler_running:
            raise LaunchError(f"Ray's autoscaler is not running on the head. Its log ends:\n{client.autoscaler_log()}")
        cause = reason_to_give_up(status, fleet) or (time.monotonic() >= deadline and "launch_timeout passed")
        if cause:
            lines = [
                f"{cause}; workers alive: {_counts(status)}",
                *(f"  {line}" for line in scaling_problems(status, fleet)),
            ]
            raise LaunchError("\n".join(lines))
        if (problems := "; ".join([*status.head_problems, *scaling_problems(status, fleet)])) not in ("", said):
            say(f"{status.joined_so_far}; {problems}")
            said = problems


def reason_to_give_up(status: ClusterStatus, fleet: Fleet) -> str | None:
    """Says why waiting longer would not help, if that is so."""
    for name in status.short_groups:
        if trouble := status.troubles.get(name):
            if trouble.paused:
                return "workers started but could not join, so no more are launched"
            known = [fleet.known_error(trouble.refusals.get(each, "")) for each in status.groups[name].node_types]
            if all(each and trouble.seconds >= each.lasting_after for each in known):
                return "the cloud keeps refusing to launch workers"
    return None


def scaling_problems(status: ClusterStatus, fleet: Fleet) -> list[str]:
    """Says why groups are not growing, each with its fix."""
    lines = []
    for name, trouble in status.troubles.items():
        for node_type, reason in trouble.refusals.items():
            known = fleet.known_error(reason)
            lines.append(f"group {node_type}: {reason}" + (f" -> {known.fix}" if known else ""))
        if trouble.over_budget:
            lines.append(f"group {name}: {trouble.over_budget}")
        if trouble.failure:
            lines.append(f"group {name}: {trouble.failure}")
    return lines


def _counts(status: ClusterStatus) -> str:
    counts = [f"{name} {status.alive(name)}/{status.groups[name].min}" for name in status.short_groups]
    return ", ".join(counts + status.head_problems) or "the autoscaler is starting"
