"""Brings the cluster to the requested config, from whatever state it is in."""

import re
import time
from collections import Counter

from rayform.launch.errors import LaunchError
from rayform.launch.fleet import Fleet
from rayform.launch.progress import say
from rayform.launch.ray_cli import run_ray
from rayform.launch.readiness import wait_until_usable
from rayform.launch.request import Request, Secrets
from rayform.launch.status import HeadUnreachableError, Status, read_status, run_on_head
from rayform.launch.sweep import sweep
from rayform.launch.workspace import Workspace
from rayform.render.config import launcher_ray_version
from rayform.render.names import NODE_FOLDER
from rayform.targets import open_fleet

_RETRY_PAUSES = (2, 4, 8, 16, 30, 60)
_INTERRUPT = "set `when_busy: interrupt` in the spec"


def up(request: Request, secrets: Secrets) -> str:
    """Returns the head's address once the cluster is usable."""
    deadline = time.monotonic() + request.timeout
    fleet = open_fleet(request, secrets)
    _check_this_machine(request, fleet)
    workspace = Workspace(request.cluster)
    workspace.write(request, secrets)
    workspace.pack(request)
    try:
        if _can_update_in_place(request, fleet):
            say(f"Updating {request.cluster}; running jobs are not touched")
            _ray_up(workspace, fleet, deadline, "--no-restart")
            _refresh_running_nodes(fleet, deadline)
        else:
            if fleet.nodes():
                say("Removing the old nodes")
                sweep(fleet)
            say(f"Starting the head of {request.cluster} (log: {workspace.log})")
            _ray_up(workspace, fleet, deadline)
        status = wait_until_usable(fleet, deadline)
    except LaunchError as error:
        raise LaunchError(f"{error}\n{_aftermath(fleet)}\nLog: {workspace.log}") from None
    say(f"Ready: the head and {len(status.nodes) - 1} worker(s)")
    return status.address


def _check_this_machine(request: Request, fleet: Fleet) -> None:
    problems = fleet.missing_tools()
    wanted, installed = request.config["metadata"]["rayform"]["ray"], launcher_ray_version()
    if wanted != installed:
        problems.append(f"the config is for Ray {wanted}, but the launcher's Python has {installed}")
    if problems:
        raise LaunchError("\n  ".join(["no node was launched, because on this machine:", *problems]))


def _can_update_in_place(request: Request, fleet: Fleet) -> bool:
    """False if the cluster must be built anew. Raises if that would kill work without the user's leave."""
    head = fleet.head()
    if not head or not head.was_set_up:
        return False
    try:
        status = read_status(fleet, head)
        if status.autoscaler_running and _settings(status.groups) == _settings(request.groups):
            return True
        if request.when_busy != "interrupt":
            _refuse_if_busy(read_status(fleet, head, "--work"))
    except HeadUnreachableError as error:
        if request.when_busy != "interrupt":
            raise LaunchError(f"{error}\nIt may be running jobs. To rebuild it anyway, {_INTERRUPT}.") from None
    return False


def _settings(groups: dict[str, dict[str, object]]) -> dict[str, object]:
    return {name: group["settings"] for name, group in groups.items()}


def _refuse_if_busy(status: Status) -> None:
    if status.work:
        listed = "".join(f"\n  {work.kind} {work.name}" for work in status.work[:20])
        raise LaunchError(
            f"this change rebuilds the cluster, which would kill:{listed}\n"
            f"No node was touched. Try again when the work has ended, or {_INTERRUPT}."
        )


def _refresh_running_nodes(fleet: Fleet, deadline: float) -> None:
    """`ray up` reaches the head only. The new supervisor also gives paused groups another try."""
    if head := fleet.head():
        python = f"python -B {NODE_FOLDER}"
        run_on_head(
            fleet, head, f"{python}/supervisor.py restart && {python}/sync_workers.py", deadline - time.monotonic()
        )


def _ray_up(workspace: Workspace, fleet: Fleet, deadline: float, *options: str) -> None:
    pauses = iter(_RETRY_PAUSES)
    while True:
        timeout = deadline - time.monotonic()
        outcome = run_ray(workspace, fleet, "up", "--no-config-cache", *options, timeout=timeout)
        if outcome.status == 0:
            return
        if outcome.status is None:
            raise LaunchError(f"launch_timeout passed before `ray up` had finished:\n{outcome.tail()}")
        passing = next((text for text in fleet.passing_errors if text in outcome.output), None)
        pause = next(pauses, None)
        if not passing or not pause or time.monotonic() + pause >= deadline:
            if reasons := re.findall(r"^RAYFORM-FAILURE \S+ (.*?)\r*$", outcome.output, re.MULTILINE):
                raise LaunchError(f"group head: {reasons[-1]}")
            raise LaunchError(f"`ray up` failed:\n{outcome.tail()}")
        say(f"{passing}; trying again in {pause} s")
        time.sleep(pause)


def _aftermath(fleet: Fleet) -> str:
    running = Counter(node.node_type for node in fleet.nodes() if node.running)
    if not running:
        return "No node is running."
    counts = ", ".join(f"{count} x {node_type}" for node_type, count in sorted(running.items()))
    return f"Still running and billing: {counts}. `pulumi up` resumes; `pulumi destroy` removes them."
