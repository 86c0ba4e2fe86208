"""Brings the cluster to the requested config, from whatever state it is in, in the least disruptive way."""

import time
from collections import Counter
from typing import Any

from rayform.launch.errors import LaunchError
from rayform.launch.fleet import Fleet, Node
from rayform.launch.gate import change_to, spare_work
from rayform.launch.look import LAUNCH_TAG
from rayform.launch.progress import say
from rayform.launch.ray_cli import head_hash
from rayform.launch.ray_up import ray_up
from rayform.launch.readiness import wait_until_usable
from rayform.launch.request import Request, Secrets
from rayform.launch.status import HeadUnreachableError, read_status, run_script
from rayform.launch.sweep import sweep
from rayform.launch.workspace import Workspace
from rayform.render.changes import Change, Effect, Fingerprint, classify
from rayform.render.config import launcher_ray_version
from rayform.render.names import group_of
from rayform.targets import open_fleet


def up(request: Request, secrets: Secrets, launch_id: str) -> str:
    """Returns the head's address once the cluster is usable."""
    fleet = open_fleet(request, secrets)
    _check_this_machine(request, fleet)
    workspace = Workspace(request.cluster)
    workspace.write(request, secrets)
    head_tags = request.fingerprint.to_tags() | {LAUNCH_TAG: launch_id}
    try:
        head = fleet.head()
        change = _plan(request, fleet, head)
        deadline = time.monotonic() + request.timeout
        if head and change.effect not in (Effect.REBUILD, Effect.REPLACE):
            say(f"Updating {request.cluster}")
            removed = _update(request, fleet, workspace, head, change, head_tags, deadline)
        else:
            _build(request, fleet, workspace, head_tags, deadline)
            removed = set()
        status = wait_until_usable(fleet, deadline, removed)
    except LaunchError as error:
        raise LaunchError(f"{error}\n{_aftermath(fleet)}\nLog: {workspace.log}") from None
    say(f"Ready: the head and {len(status.nodes) - 1} worker(s)")
    return status.address


def _check_this_machine(request: Request, fleet: Fleet) -> None:
    problems = fleet.missing_tools()
    wanted, installed = request.metadata["ray"], launcher_ray_version()
    if wanted != installed:
        problems.append(f"the config is for Ray {wanted}, but the launcher's Python has {installed}")
    if problems:
        raise LaunchError("\n  ".join(["no node was launched, because on this machine:", *problems]))


def _plan(request: Request, fleet: Fleet, head: Node | None) -> Change:
    if not head or not head.was_set_up:
        return Change(Effect.REBUILD)
    # Only a spec that calls for new nodes may remove a head that cannot be asked. A failed ssh says nothing about it.
    running = Fingerprint.from_tags(head.tags)
    if running and request.when_busy == "interrupt" and classify(running, request.fingerprint).ends_nodes_of("head"):
        return Change(Effect.REBUILD)
    try:
        if not read_status(fleet, head).ray_running:
            return Change(Effect.REBUILD)
    except HeadUnreachableError as error:
        fix = f"No node was touched. Try again; if the head is broken, terminate {head.id} and run `pulumi up`."
        raise LaunchError(f"{error}\n{fix}") from None
    change = change_to(request, fleet, head)
    spare_work(request, fleet, head, change)
    return change


def _build(request: Request, fleet: Fleet, workspace: Workspace, head_tags: dict[str, str], deadline: float) -> None:
    if fleet.nodes():
        say("Removing the old nodes")
        sweep(fleet)
    say(f"Starting the head of {request.cluster} (log: {workspace.log})")
    try:
        ray_up(workspace, fleet, deadline, early_workers=_early_workers(request, fleet, workspace))
    except LaunchError:
        # The head stays, to be looked at. The workers that we launched beside it would only bill.
        sweep(fleet, lambda node: not node.is_head and "ray-launch-request" not in node.tags)
        raise
    say("The head is up")
    fleet.tag([node for node in fleet.nodes() if node.is_head and node.running], head_tags)


def _early_workers(request: Request, fleet: Fleet, workspace: Workspace) -> dict[str, Any]:
    """Only nodes that can be told to power off should this launch be killed and their head never come."""
    watch = (workspace.node / "unclaimed-watch.sh").read_text()
    return {
        name: addition
        for name, node_type in request.config["available_node_types"].items()
        if node_type["min_workers"] and (addition := fleet.run_at_boot(node_type["node_config"], watch))
    }


def _update(
    request: Request,
    fleet: Fleet,
    workspace: Workspace,
    head: Node,
    change: Change,
    head_tags: dict[str, str],
    deadline: float,
) -> set[str]:
    """Restarts the autoscaler, which sets nodes up from the config that it started with, and nothing else of Ray.

    Returns the ids of the nodes that it removed.
    """
    # `ray up` would replace the head over a new tag or template version, and skip a sync after a failed one.
    fleet.tag([head], {"ray-launch-config": head_hash(workspace, fleet), "ray-runtime-config": "stale"})
    run_script(fleet, head, "autoscaler.py hold")
    try:
        ray_up(workspace, fleet, deadline, "--no-restart", early_workers={})
    except LaunchError:
        run_script(fleet, head, "autoscaler.py undo")
        raise

    def is_stale(node: Node) -> bool:
        group = group_of(node.node_type)
        return not node.is_head and (change.ends_nodes_of(group) or group not in request.groups or not node.running)

    if stale := [node for node in fleet.nodes() if is_stale(node)]:
        say(f"Removing {len(stale)} node(s) with old settings")
        sweep(fleet, is_stale)
    own_tags = request.metadata["tags"]
    fleet.tag([node for node in fleet.nodes() if not own_tags.items() <= node.tags.items()], own_tags)
    fleet.tag([head], head_tags)
    try:
        run_script(fleet, head, "sync_workers.py", deadline - time.monotonic())
    finally:
        run_script(fleet, head, "autoscaler.py resume")
    return {node.id for node in stale}


def _aftermath(fleet: Fleet) -> str:
    running = Counter(node.node_type for node in fleet.nodes() if node.running)
    if not running:
        return "No node is running."
    counts = ", ".join(f"{count} x {node_type}" for node_type, count in sorted(running.items()))
    return f"Still running and billing: {counts}. `pulumi up` resumes; `pulumi destroy` removes them."
