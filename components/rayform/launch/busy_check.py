"""Stops an update that would kill running work. Every step that removes a node asks just before it does."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from rayform.core.changes import Change, Effect, classify
from rayform.core.errors import LaunchError
from rayform.core.names import group_of
from rayform.launch.fleet import Fleet, Node
from rayform.launch.head_client import HeadClient, HeadError, HeadUnreachableError, NeverStartedError
from rayform.launch.head_tags import change_from, has_other_software
from rayform.launch.process import say
from rayform.launch.request import Request
from rayform.launch.spending import Spending
from rayform.node.messages import ClusterStatus, Fingerprint, Outline

_LISTED = 20
_INTERRUPT = "set `when_busy: interrupt` in the spec"


def change_to(request: Request, fleet: Fleet, head: Node, trusts_tags: bool = True) -> Change:
    """Says what the request does to the cluster that this head runs."""
    client, running, applied = HeadClient(fleet, head), Fingerprint.from_tags(head.tags), None
    if running and classify(running, request.outline).replaces_all_nodes:
        return classify(running, request.outline)
    try:
        # A head that the user started with `ray up` has no tags of ours, but it has its config.
        running = running or client.status().fingerprint
        if not trusts_tags or has_other_software(head, request.outline):
            applied = client.applied()
    except HeadError as error:
        if request.when_busy != "interrupt" and not isinstance(error, NeverStartedError):
            raise _may_be_busy(error) from None
    change = change_from(running, head, request.outline, applied) if running else Change(Effect.NONE)
    return replace(change, is_over_budget=Spending(request, None, fleet).is_overdue(head))


def protect_work(request: Request, fleet: Fleet, head: Node, change: Change, silence_is_idle: bool = False) -> None:
    """Returns when the change would kill nothing, or when the spec allows it to."""

    def list_work() -> list[str]:
        try:
            status = HeadClient(fleet, head, patient=not silence_is_idle).status(work=True)
        except HeadError as error:
            if isinstance(error, NeverStartedError) or (silence_is_idle and isinstance(error, HeadUnreachableError)):
                return []
            raise _may_be_busy(error) from None
        return work_at_risk(status, change, request.outline)

    if may_kill_work(request, fleet, change):
        wait_or_refuse(list_work, request.when_busy, request.timeout, fleet.poll_seconds)


def may_kill_work(request: Request, fleet: Fleet, change: Change) -> bool:
    running = Counter(group_of(node.node_type) for node in fleet.nodes() if node.running and not node.is_head)
    return change.is_disruptive or any(count > request.outline.max_of(group) for group, count in running.items())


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
    if change.ends_all_work:
        return [f"{work.kind} {work.name}" for work in status.work]
    hosts = {work.node for work in status.work}
    nodes = status.nodes + status.draining
    busy = {node.id: group_of(node.node_type) for node in nodes if node.id in hosts or not node.idle}
    counts = Counter(busy.values())
    # With a lower maximum, Ray removes idle nodes first.
    at_risk = {
        node: group
        for node, group in busy.items()
        if group != "head" and (group in change.stale | change.restarted or counts[group] > wanted.max_of(group))
    }
    # Ray does not say whose tasks or objects keep a node busy, so any job may be the one.
    return [
        f"{work.kind} {work.name}" + (f" (group {at_risk[work.node]})" if work.node else "")
        for work in status.work
        if work.node in at_risk or (work.kind == "job" and at_risk)
    ]


def _may_be_busy(error: HeadError) -> LaunchError:
    return LaunchError(f"{error}\nIt may be running jobs, so no node was touched. To go on anyway, {_INTERRUPT}.")
