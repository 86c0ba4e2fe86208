"""Stops an update that would kill running work, before anything has been changed."""

import time
from collections import Counter

from rayform.launch.errors import LaunchError
from rayform.launch.fleet import Fleet, Node
from rayform.launch.progress import say
from rayform.launch.request import Request, Secrets
from rayform.launch.status import HeadUnreachableError, Status, read_status
from rayform.launch.workspace import Workspace
from rayform.render.changes import Change, Effect, Fingerprint, classify
from rayform.render.names import group_of
from rayform.targets import open_fleet

_LISTED = 20
_INTERRUPT = "set `when_busy: interrupt` in the spec"


def gate(request: Request, secrets: Secrets, previous: Request | None) -> None:
    """Runs before any other resource changes. `previous` says where the cluster is now."""
    if previous is None or request.when_busy == "interrupt":
        return
    fleet = open_fleet(previous, secrets)
    head = fleet.head()
    if not head or not head.was_set_up:
        return
    Workspace(previous.cluster).write_secrets(secrets)
    if previous.fingerprint.home != request.fingerprint.home:
        spare_work(request, fleet, head, Change(Effect.REPLACE))
    elif request.launch:
        spare_work(request, fleet, head, change_to(request, fleet, head))


def change_to(request: Request, fleet: Fleet, head: Node) -> Change:
    # A head that the user started with `ray up` has no tags of ours, but it has its config.
    running = Fingerprint.from_tags(head.tags) or _status(fleet, head).fingerprint
    return classify(running, request.fingerprint)


def spare_work(request: Request, fleet: Fleet, head: Node, change: Change) -> None:
    """Returns when the change would kill nothing, or when the spec allows it to."""
    running = Counter(group_of(node.node_type) for node in fleet.nodes() if node.running and not node.is_head)
    shrinks = any(count > request.groups.get(group, {}).get("max", 0) for group, count in running.items())
    if request.when_busy == "interrupt" or (change.effect in (Effect.NONE, Effect.LIVE) and not shrinks):
        return
    deadline, said = time.monotonic() + request.timeout, None
    while doomed := doomed_work(_status(fleet, head, "--work"), change, request):
        listed = "".join(f"\n  {line}" for line in doomed[:_LISTED])
        listed += f"\n  and {len(doomed) - _LISTED} more" if len(doomed) > _LISTED else ""
        if request.when_busy != "wait" or time.monotonic() > deadline:
            wait = "raise launch_timeout" if request.when_busy == "wait" else "set `when_busy: wait`"
            raise LaunchError(
                f"this update would kill running work:{listed}\n"
                f"No node was touched. Try again when it has ended, {wait}, or {_INTERRUPT}."
            )
        if listed != said:
            say(f"Waiting for this work to end:{listed}")
            said = listed
        time.sleep(fleet.poll_seconds)


def doomed_work(status: Status, change: Change, request: Request) -> list[str]:
    if change.effect in (Effect.REBUILD, Effect.REPLACE):
        return [f"{work.kind} {work.name}" for work in status.work]
    hosts = {work.node for work in status.work}
    busy = {node.id: group_of(node.node_type) for node in status.nodes if node.id in hosts or not node.idle}
    counts = Counter(busy.values())
    # With a lower maximum, Ray removes idle nodes first.
    at_risk = {
        node: group
        for node, group in busy.items()
        if group != "head"
        and (change.ends_nodes_of(group) or counts[group] > request.groups.get(group, {}).get("max", 0))
    }
    # Ray does not say whose tasks or objects keep a node busy, so any job may be the one.
    return [
        f"{work.kind} {work.name}" + (f" (group {at_risk[work.node]})" if work.node else "")
        for work in status.work
        if work.node in at_risk or (work.kind == "job" and at_risk)
    ]


def _status(fleet: Fleet, head: Node, *options: str) -> Status:
    try:
        return read_status(fleet, head, *options)
    except HeadUnreachableError as error:
        raise LaunchError(f"{error}\nIt may be running jobs. To go on anyway, {_INTERRUPT}.") from None
