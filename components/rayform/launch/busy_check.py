"""Stops an update that would kill running work, before anything has been changed."""

import time
from collections import Counter
from collections.abc import Callable, Sequence

from rayform.core.changes import Change, Effect, classify
from rayform.core.errors import LaunchError
from rayform.core.names import group_of
from rayform.launch.fleet import Fleet, Node, OpenFleet
from rayform.launch.head_client import HeadClient, HeadUnreachableError
from rayform.launch.process import say
from rayform.launch.request import Request, Secrets
from rayform.launch.workspace import Workspace
from rayform.node.messages import ClusterStatus, Fingerprint, Outline

_LISTED = 20
_INTERRUPT = "set `when_busy: interrupt` in the spec"


def check_before_update(request: Request, secrets: Secrets, previous: Request | None, open_fleet: OpenFleet) -> None:
    """The step `gate`, which runs before any other resource changes. `previous` says where the cluster is now."""
    if previous is None or request.when_busy == "interrupt":
        return
    fleet = open_fleet(previous, secrets)
    head = fleet.head()
    if not head or not head.was_set_up:
        return
    Workspace(previous.cluster).write_secrets(secrets)
    if previous.outline.fingerprint.home != request.outline.fingerprint.home:
        protect_work(request, fleet, head, Change(Effect.REPLACE))
    elif request.launch:
        protect_work(request, fleet, head, change_to(request, fleet, head))


def change_to(request: Request, fleet: Fleet, head: Node) -> Change:
    """Says what the request does to the cluster that this head runs."""
    # A head that the user started with `ray up` has no tags of ours, but it has its config.
    running = Fingerprint.from_tags(head.tags) or _status(fleet, head).fingerprint
    return classify(running, request.outline.fingerprint)


def protect_work(request: Request, fleet: Fleet, head: Node, change: Change) -> None:
    """Returns when the change would kill nothing, or when the spec allows it to."""
    running = Counter(group_of(node.node_type) for node in fleet.nodes() if node.running and not node.is_head)
    shrinks = any(count > request.outline.max_of(group) for group, count in running.items())
    if shrinks or change.effect not in (Effect.NONE, Effect.LIVE):
        wait_or_refuse(
            lambda: work_at_risk(_status(fleet, head, work=True), change, request.outline),
            request.when_busy,
            request.timeout,
            fleet.poll_seconds,
        )


def wait_or_refuse(list_work: Callable[[], Sequence[str]], when_busy: str, timeout: float, pause: float) -> None:
    """Does what `when_busy` says for as long as there is work that an update would kill."""
    deadline, said = time.monotonic() + timeout, None
    while when_busy != "interrupt" and (work := list_work()):
        listed = "".join(f"\n  {line}" for line in work[:_LISTED])
        listed += f"\n  and {len(work) - _LISTED} more" if len(work) > _LISTED else ""
        if when_busy != "wait" or time.monotonic() > deadline:
            wait = "raise launch_timeout" if when_busy == "wait" else "set `when_busy: wait`"
            raise LaunchError(
                f"this update would kill running work:{listed}\n"
                f"No node was touched. Try again when it has ended, {wait}, or {_INTERRUPT}."
            )
        if listed != said:
            say(f"Waiting for this work to end:{listed}")
            said = listed
        time.sleep(pause)


def work_at_risk(status: ClusterStatus, change: Change, wanted: Outline) -> list[str]:
    """Lists the jobs and actors that the change could kill."""
    if change.ends_all_nodes:
        return [f"{work.kind} {work.name}" for work in status.work]
    hosts = {work.node for work in status.work}
    busy = {node.id: group_of(node.node_type) for node in status.nodes if node.id in hosts or not node.idle}
    counts = Counter(busy.values())
    # With a lower maximum, Ray removes idle nodes first.
    at_risk = {
        node: group
        for node, group in busy.items()
        if group != "head" and (change.ends_nodes_of(group) or counts[group] > wanted.max_of(group))
    }
    # Ray does not say whose tasks or objects keep a node busy, so any job may be the one.
    return [
        f"{work.kind} {work.name}" + (f" (group {at_risk[work.node]})" if work.node else "")
        for work in status.work
        if work.node in at_risk or (work.kind == "job" and at_risk)
    ]


def _status(fleet: Fleet, head: Node, work: bool = False) -> ClusterStatus:
    try:
        return HeadClient(fleet, head).status(work)
    except HeadUnreachableError as error:
        raise LaunchError(f"{error}\nIt may be running jobs. To go on anyway, {_INTERRUPT}.") from None
