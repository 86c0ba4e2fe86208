"""The steps of the teardown resource, which holds a cluster's name from its creation until it removes the nodes."""

import uuid

from rayform.core.errors import LaunchError
from rayform.launch.fleet import Fleet
from rayform.launch.process import say
from rayform.launch.request import ClusterRef, LaunchRequest, Secrets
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


def tear_down(ref: ClusterRef, fleet: Fleet) -> None:
    """Removes every node. `ray down` fails if a template is gone, skips stopped nodes, and waits for a dead head."""
    sweep(fleet)
    Workspace(ref.cluster).remove()
    say(f"No node of {ref.cluster} is left")
