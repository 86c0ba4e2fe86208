"""The step `gate`, which runs before any other resource changes. It stops an update that would do harm."""

from rayform.core.changes import Change, Effect
from rayform.core.errors import LaunchError
from rayform.launch import engine
from rayform.launch.busy_check import change_to, protect_work
from rayform.launch.fleet import Fleet, Node, OpenFleet
from rayform.launch.proof import prove, prove_images
from rayform.launch.request import Request, Secrets
from rayform.launch.workspace import Workspace
from rayform.node.messages import Fingerprint


class GateMemory(Request):
    """The gate's output, which it gets back the next time: its last request."""

    earlier: list[Request] = []
    """Clusters under other names or in other places, which still ran then. Their replacement may have failed."""


def check_before_update(request: Request, secrets: Secrets, memory: str, open_fleet: OpenFleet) -> str:
    """Takes its last output, which is empty at first, and returns the next."""
    last = GateMemory.model_validate_json(memory) if memory else None
    known = {_identity(each): each for each in (*last.earlier, last)} if last else {}
    still_running = []
    for old in known.values():
        has_moved = _identity(old) != _identity(request)
        try:
            fleet = open_fleet(old, secrets)
        except LaunchError:
            if has_moved:  # It may be in another account. The teardown has its credentials, and asks it.
                continue
            raise
        if not (head := fleet.head()) or not head.was_set_up:
            continue
        Workspace(old.cluster).write_secrets(secrets)
        if has_moved:
            still_running.append(Request(**old.model_dump()))
        running = Fingerprint.from_tags(head.tags) or old.outline.fingerprint
        if has_moved or running.home != request.outline.fingerprint.home:
            _check(request, secrets, Change(Effect.REPLACE), fleet, head, open_fleet)
        elif request.launch:
            _check(request, secrets, change_to(request, fleet, head), fleet, head, open_fleet)
    return GateMemory(**request.model_dump(exclude={"proof"}), earlier=still_running).model_dump_json()


def _identity(request: Request) -> tuple[object, ...]:
    return request.cluster, request.target, *sorted(request.place.items())


def _check(request: Request, secrets: Secrets, change: Change, fleet: Fleet, head: Node, open_fleet: OpenFleet) -> None:
    if change.replaces_all_nodes or change.stale:  # Any other change is built beside what runs.
        prove(request, secrets, open_fleet(request, secrets), fleet, head)
    elif change.new_containers:  # A group with no node would otherwise find out only when it is needed.
        prove_images(request, fleet)
    protect_work(request, fleet, head, change)
    if change.replaces_all_nodes:
        note = engine.UpdateNote(when_busy=request.when_busy, timeout=request.timeout, was_idle=True)
        engine.leave_note(request.component, note)
