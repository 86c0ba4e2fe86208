"""The two ends of a stack's hold on a cluster name: claim and down."""

import uuid

from rayform.launch.errors import LaunchError
from rayform.launch.progress import say
from rayform.launch.request import Request, Secrets
from rayform.launch.sweep import sweep
from rayform.launch.workspace import Workspace
from rayform.targets import open_fleet


def claim(request: Request, secrets: Secrets) -> str:
    """Makes sure that the nodes which `down` will one day remove can only be this stack's."""
    if nodes := open_fleet(request, secrets).nodes():
        raise LaunchError(
            f"a cluster named {request.cluster} already has {len(nodes)} node(s), from another backend's stack"
            " with the same project and stack name. Destroy that stack, or change `name` in the spec."
        )
    return revise(request, secrets)


def revise(request: Request, secrets: Secrets) -> str:
    """Returns a new revision. As an input of `up`, it makes `up` run even when a failed change is undone."""
    if not request.launch:
        Workspace(request.cluster).write(request, secrets)
    return uuid.uuid4().hex


def down(request: Request, secrets: Secrets) -> None:
    """Not through `ray down`, which fails if a template is gone, skips stopped nodes, and waits for a dead head."""
    sweep(open_fleet(request, secrets))
    Workspace(request.cluster).remove()
    say(f"No node of {request.cluster} is left")
