"""Brings the cluster to the requested config, from whatever state it is in, in the least disruptive way."""

import contextlib
import functools
import time
from collections import Counter
from dataclasses import dataclass

from packaging.version import Version

from rayform.core.changes import Change, Effect, classify
from rayform.core.errors import LaunchError
from rayform.core.names import group_of
from rayform.core.tools import missing
from rayform.core.versions import launcher_ray_version
from rayform.launch import specs_job
from rayform.launch.busy_check import change_to, may_kill_work, protect_work
from rayform.launch.fleet import Fleet, Node
from rayform.launch.head_client import HeadClient, HeadError, HeadUnreachableError, NeverStartedError
from rayform.launch.head_tags import tags_for
from rayform.launch.process import say
from rayform.launch.ray_adapter.launcher import RayLauncher
from rayform.launch.readiness import wait_until_usable
from rayform.launch.request import LaunchRequest, Secrets
from rayform.launch.rollout import Rollout
from rayform.launch.spending import Spending
from rayform.launch.sweep import sweep
from rayform.launch.workspace import Workspace
from rayform.node.messages import Fingerprint
from rayform.spec import HEAD

_LONGEST_ENDING = 30 * 60
_KEEP_CONNECTION_SECONDS = 15


def up(request: LaunchRequest, secrets: Secrets, fleet: Fleet, launch_id: str, last_output: str = "") -> str:
    """Builds or updates the cluster, and starts its job once it is usable.

    The first line of what it returns is the head's address. With a job, the second is that job's key.
    """
    job = request.outline.job
    has_been_run = job and specs_job.has_been_started(job.key, last_output)
    _check_this_machine(request, fleet)
    workspace = Workspace(request.cluster)
    workspace.write(request, secrets)
    fleet.share_connections(_KEEP_CONNECTION_SECONDS)
    try:
        head = fleet.head()
        change, is_dead = _plan(request, fleet, head)
        if job and job.ends_the_cluster and has_been_run and not fleet.head():
            sweep(fleet)
            say(specs_job.HAS_BEEN_RUN)
            return last_output
        spending = Spending(request, secrets, fleet)
        spending.check_prices()
        spending.send()
        launch = _Launch(request, fleet, workspace, spending, launch_id, deadline=time.monotonic() + request.timeout)
        removed: set[str] = set()
        if head and not change.replaces_all_nodes:
            removed = launch.update(head, change, is_dead)
        else:
            launch.build()
        status = wait_until_usable(fleet, launch.deadline, removed)
        say(f"Ready: the head and {len(status.nodes) - 1} worker(s)")
        # A cluster that is there for the job must have it, or it would never end.
        if job and (job.ends_the_cluster or not has_been_run):
            specs_job.start(job, HeadClient(fleet, _running_head(fleet)))
    except LaunchError as error:
        raise LaunchError(f"{error}\n{_what_still_runs(fleet)}\nLog: {workspace.log}") from None
    finally:
        fleet.close_connections()  # The next update must find out at its start whether it can reach the head.
    return f"{status.address}\n{job.key}" if job else status.address


def _running_head(fleet: Fleet) -> Node:
    if head := fleet.head():
        return head
    raise LaunchError("the head was terminated before its job had started")


def _let_it_end(fleet: Fleet, because: str) -> None:
    """The head is saving its jobs' output."""
    say(f"Waiting for the cluster to end, as {because}")
    deadline = time.monotonic() + _LONGEST_ENDING
    while fleet.head() and time.monotonic() < deadline:
        time.sleep(fleet.poll_seconds)


def _check_this_machine(request: LaunchRequest, fleet: Fleet) -> None:
    problems = missing(fleet.tools())
    wanted, installed = request.metadata.ray, launcher_ray_version()
    if Version(wanted) > Version(installed):
        problems.append(f"the config is for Ray {wanted}, but the launcher's Python has only {installed}")
    if problems:
        raise LaunchError("\n  ".join(["no node was launched, because on this machine:", *problems]))


def _plan(request: LaunchRequest, fleet: Fleet, head: Node | None) -> tuple[Change, bool]:
    """Decides what must be replaced and whether the head's Ray is dead. Returns once no work stands in the way."""
    if not head or not head.was_set_up:
        return Change(Effect.REBUILD), False
    # Only a spec that calls for new nodes may remove a head that cannot be asked. A failed ssh says nothing about it.
    running = Fingerprint.from_tags(head.tags)
    if running and request.when_busy == "interrupt" and classify(running, request.outline).replaces_all_nodes:
        return Change(Effect.REBUILD), False
    client, status = HeadClient(fleet, head), None
    try:
        status = client.status()
        is_dead = not status.ray_running
    except NeverStartedError:
        is_dead = True
    except HeadError as error:
        if not fleet.head():
            return Change(Effect.REBUILD), False
        if isinstance(error, HeadUnreachableError) or client.metadata():
            fix = f"No node was touched. Try again; if the head is broken, terminate {head.id} and run `pulumi up`."
            raise LaunchError(f"{error}\n{fix}") from None
        is_dead = False  # Its config is damaged, and the update sends a new one.
    if status and status.ending:
        _let_it_end(fleet, status.ending)
        return Change(Effect.REBUILD), False
    change = change_to(request, fleet, head, trusts_tags=False)
    if status and status.disk_is_full and not change.replaces_all_nodes:
        raise LaunchError(f"{status.head_problems[0]}\nNo node was touched.")
    protect_work(request, fleet, head, change)
    return change, is_dead


@dataclass(frozen=True)
class _Launch:
    request: LaunchRequest
    fleet: Fleet
    workspace: Workspace
    spending: Spending
    launch_id: str
    deadline: float

    def build(self) -> None:
        """Removes whatever nodes there are, and starts a new head and the minimum workers."""
        fleet = self.fleet
        nodes = fleet.nodes()
        ledger = self.spending.ledger(nodes)
        self.spending.check_total(ledger)
        if nodes:
            say("Removing the old nodes")
            sweep(fleet)
        if ledger:
            self.spending.hand_on(ledger)
        say(f"Starting the head of {self.request.cluster} (log: {self.workspace.log})")
        try:
            self._ray.start_cluster(self._early_workers())
        except LaunchError:
            # The head stays, to be looked at. The workers that we launched beside it would only bill.
            sweep(fleet, lambda node: not node.is_head and not node.is_from_autoscaler)
            raise
        say("Ray is running on the head")
        self._mark([node for node in fleet.nodes() if node.is_head and node.running])

    def update(self, head: Node, change: Change, is_dead: bool) -> set[str]:
        """Gives the running cluster the new config, and returns the ids of the nodes that it removed.

        The autoscaler sets nodes up from the config that it started with, so it is restarted. Nothing else of Ray is,
        unless it has died or the change needs it.
        """
        say(f"Updating {self.request.cluster}")
        fleet, client = self.fleet, HeadClient(self.fleet, head)
        # Looked at first, as a local worker also stops running when the update stops its Ray.
        stopped = {node.id for node in fleet.nodes() if not node.running}
        rollout = Rollout(self.request, fleet, client, change, self.deadline)
        must_start_ray = self._send(client, rollout, change, is_dead)

        def is_stale(node: Node) -> bool:
            group = group_of(node.node_type)
            is_wanted = group in self.request.metadata.groups and group not in change.stale
            return not node.is_head and (node.id in stopped or not is_wanted)

        try:
            if stale := [node for node in fleet.nodes() if is_stale(node)]:
                say(f"Removing {len(stale)} node(s) with old settings")
                if not must_start_ray:
                    client.retire_workers(node.id for node in stale)
                sweep(fleet, is_stale)
            own_tags = self.request.metadata.tags
            fleet.tag([node for node in fleet.nodes() if not own_tags.items() <= node.tags.items()], own_tags)
            self._mark([head])
            if must_start_ray:
                self._start_ray(client)
        finally:
            client.resume_autoscaler()
        return {node.id for node in stale} | rollout.catch_up()

    def _send(self, client: HeadClient, rollout: Rollout, change: Change, is_dead: bool) -> bool:
        """Switches all nodes to the new config, software and files, or none. It leaves the autoscaler stopped.

        Returns whether the head's Ray has still to be started.
        """
        head = client.node
        try:
            try:
                client.hold_autoscaler()
                self._remove_old_tags(client)
                # The agent may have been quicker. During a hold it is not.
                is_dead = is_dead and not client.status().ray_running
                has_nothing_to_keep = is_dead and not change.restarted
            except NeverStartedError:  # Its container has gone.
                has_nothing_to_keep = True
            if has_nothing_to_keep:
                self._start_ray(client)
                protect_work(self.request, self.fleet, head, change)
                return False
            self._ray.prepare_head(head, HEAD in change.restarted, HEAD in change.new_containers)
            self._check_is_head(head)
            # Preparing can take minutes, in which a job may start.
            ask_again = functools.partial(protect_work, self.request, self.fleet, head, change)
            rollout.switch(client.status(), ask_again if may_kill_work(self.request, self.fleet, change) else None)
        except LaunchError:
            if self._is_head(head):
                rollout.discard()
                with contextlib.suppress(NeverStartedError):
                    client.restore_autoscaler()
            raise
        return is_dead or HEAD in change.restarted

    def _start_ray(self, client: HeadClient) -> None:
        """The new Ray's autoscaler finds the workers, sets them up again and starts Ray on them."""
        say("Starting Ray on the head again")
        self._ray.restart_head(client.node)
        self._check_is_head(client.node)
        client.hold_autoscaler()

    @property
    def _ray(self) -> RayLauncher:
        return RayLauncher(self.workspace, self.fleet, self.deadline)

    def _check_is_head(self, head: Node) -> None:
        if not self._is_head(head):
            raise LaunchError(f"the head {head.id} went away during the update, and its jobs with it")

    def _remove_old_tags(self, client: HeadClient) -> None:
        """It comes before the new config is sent, as only the old one says which tags are ours."""
        old = client.metadata()
        if keys := (old.tags.keys() - self.request.metadata.tags.keys() if old else set()):
            self.fleet.untag([node for node in self.fleet.nodes() if keys & node.tags.keys()], keys)

    def _is_head(self, node: Node) -> bool:
        return any(each.id == node.id and each.running for each in self.fleet.nodes())

    def _mark(self, heads: list[Node]) -> None:
        """Records on the head what it now runs."""
        self.fleet.tag(heads, tags_for(self.request.metadata, self.launch_id) | self.spending.tags())

    def _early_workers(self) -> dict[str, str]:
        """See `UpPlan`. They must end themselves if no head ever comes."""
        software, early = self.request.metadata.software, {}
        for name, each in self.request.config["available_node_types"].items():
            if each["min_workers"] and self.fleet.ends_itself(each["node_config"]):
                wanted = software and software.recipe.of(group_of(name))
                # A command on the host may move Docker's data to a larger disk.
                early[name] = wanted.image if wanted and not wanted.host_setup else ""
        return early


def _what_still_runs(fleet: Fleet) -> str:
    running = Counter(node.node_type for node in fleet.nodes() if node.running)
    if not running:
        return "No node is running."
    counts = ", ".join(f"{count} x {node_type}" for node_type, count in sorted(running.items()))
    return f"Still running and billing: {counts}. `pulumi up` resumes; `pulumi destroy` removes them."
