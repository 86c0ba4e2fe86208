"""The steps of the teardown resource, which holds a cluster's name from its creation until it removes the nodes."""

import uuid

from rayform.core.changes import Change, Effect
from rayform.core.errors import LaunchError
from rayform.launch import engine
from rayform.launch.busy_check import protect_work
from rayform.launch.fleet import Fleet, Node, OpenFleet
from rayform.launch.process import say
from rayform.launch.request import ClusterRef, LaunchRequest, Request, Secrets
from rayform.launch.sweep import sweep
from rayform.launch.workspace import Workspace


def reserve_name(request: LaunchRequest, secrets: Secrets, fleet: Fleet) -> str:
    """Refuses a name that already has nodes, so that those which `tear_down` removes can only be this stack's."""
    if nodes := fleet.nodes():
        raise LaunchError(
            f"a cluster named {request.cluster} already has {len(nodes)} node(s), from another backend's stack"
            " with the same project and stack name. Destroy that stack, or change `name` in the spec."
        )
    return new_revision(request, secrets)


def new_revision(request: LaunchRequest, secrets: Secrets) -> str:
    """Returns a new revision. As an input of `up`, it makes `up` run even when a failed change is undone."""
    if not request.launch:
        Workspace(request.cluster).write(request, secrets)
    return uuid.uuid4().hex


def tear_down(saved_request: str, secrets: Secrets, open_fleet: OpenFleet) -> None:
    """Removes every node. `ray down` fails if a template is gone, skips stopped nodes, and waits for a dead head."""
    ref = ClusterRef.model_validate_json(saved_request)
    fleet = open_fleet(ref, secrets)
    if engine.is_update() and (head := fleet.head()) and head.was_set_up:
        _protect_work(Request.model_validate_json(saved_request), secrets, fleet, head)
    sweep(fleet)
    Workspace(ref.cluster).remove()
    say(f"No node of {ref.cluster} is left")


def _protect_work(saved: Request, secrets: Secrets, fleet: Fleet, head: Node) -> None:
    """Asks once more, as the gate may not have run, and a job may have started since it did."""
    note = engine.read_note(saved.component)
    request = saved.model_copy(update=note.model_dump(exclude={"was_idle"})) if note else saved
    Workspace(saved.cluster).write_secrets(secrets)
    # This very update may have taken the head's firewall rule or its NAT. Then nobody can have given it a job either.
    protect_work(request, fleet, head, Change(Effect.REPLACE), silence_is_idle=bool(note and note.was_idle))
