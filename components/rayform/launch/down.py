"""The two ends of a stack's hold on a cluster name: claim and down."""

import contextlib
import uuid

from rayform.launch.errors import LaunchError
from rayform.launch.progress import say
from rayform.launch.ray_cli import run_ray
from rayform.launch.request import Request, Secrets
from rayform.launch.status import HeadUnreachableError, run_on_head
from rayform.launch.sweep import sweep
from rayform.launch.workspace import Workspace
from rayform.targets import open_fleet

_STOP_SECONDS = 15
_RAY_DOWN_SECONDS = 30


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
        workspace = Workspace(request.cluster)
        workspace.write(request, secrets)
        workspace.pack(request)
    return uuid.uuid4().hex


def down(request: Request, secrets: Secrets) -> None:
    fleet = open_fleet(request, secrets)
    workspace = Workspace(request.cluster)
    if (head := fleet.head()) and not fleet.missing_tools():
        workspace.write(request, secrets)
        # Only a courtesy: `ray down` fails if a template is gone, skips stopped nodes, and waits for a dead head.
        with contextlib.suppress(HeadUnreachableError):
            # The `ray stop` in `ray down` would wait for each process to end by itself.
            run_on_head(fleet, head, "ray stop --force", _STOP_SECONDS)
            say(f"Running ray down on {request.cluster}")
            run_ray(workspace, fleet, "down", timeout=_RAY_DOWN_SECONDS)
    sweep(fleet)
    workspace.remove()
    say(f"No node of {request.cluster} is left")
