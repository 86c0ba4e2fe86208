"""What `rayform status` shows, and how it follows from a head's answer."""

from collections.abc import Sequence

from pydantic import BaseModel

from rayform.client.spending import Spending
from rayform.client.unrunnable import Capacity, capacities_of, why_unrunnable
from rayform.core.cost import Allocation
from rayform.core.errors import LaunchError
from rayform.core.plan import RayConfig
from rayform.core.times import duration
from rayform.launch.fleet import Fleet, Node
from rayform.launch.readiness import scaling_problems
from rayform.node.history import Life
from rayform.node.messages import DISK_IS_FULL_BELOW_MB, HEARTBEAT_IS_OLD_AFTER, ClusterStatus, Demand, RayNode, Work

_LEDGER_IS_OLD_AFTER = 5 * 60


class GroupSize(BaseModel):
    alive: int
    min: int
    max: int


class AgentHealth(BaseModel):
    heartbeat_seconds_ago: int
    disk_free_mb: int | None


class ShownNode(RayNode):
    machine: str = ""
    market: str = ""


class Health(BaseModel):
    problems: list[str] = []
    """The cluster is healthy if there are none."""
    not_scaling: list[str] = []
    groups: dict[str, GroupSize] = {}
    nodes: list[ShownNode] = []
    work: list[Work] = []
    agents: dict[str, AgentHealth] = {}
    """By the node's instance id."""
    notes: list[str] = []
    seconds_left: int | None = None
    """Until the cluster ends itself, if nothing changes."""
    ended: Life | None = None
    spending: Spending | None = None
    used: Allocation | None = None
    """On Slurm, by the running job so far."""

    def add_work(self, work: Sequence[Work], waiting: Sequence[Demand], capacities: Sequence[Capacity]) -> bool:
        """Returns whether any of what waits could run on more nodes."""
        self.work = [each for each in work if not each.is_rays_own]
        reasons = [why_unrunnable(each, capacities) for each in waiting]
        self.problems += dict.fromkeys(filter(None, reasons))
        return None in reasons


def health_of(status: ClusterStatus, fleet: Fleet, config: RayConfig) -> Health:
    if status.ending:
        return Health(notes=[f"The cluster is ending, because {status.ending}."], seconds_left=0)
    if not status.ray_running:
        return Health(problems=status.problems, notes=["The head's agent starts Ray again, and so does `pulumi up`."])
    groups = {
        name: GroupSize(alive=status.alive(name), min=group.min, max=group.max) for name, group in status.groups.items()
    } | {"head": GroupSize(alive=status.alive("head"), min=1, max=1)}
    health = Health(problems=status.problems, not_scaling=scaling_problems(status, fleet), groups=groups)
    could_grow = health.add_work(status.work, status.waiting, capacities_of(status, config))
    if could_grow or (status.demand and not status.waiting):  # An earlier release's head only counts what waits.
        full = [name for name, size in groups.items() if name != "head" and size.alive >= size.max]
        health.not_scaling += [f"group {name} is at its max" for name in full]
    machines = fleet.nodes()
    if status.budget.total and status.ledger and (age := status.time - status.ledger.until) > _LEDGER_IS_OLD_AFTER:
        health.problems.append(
            f"the head has not counted its machines for {duration(age)}, so the cluster may pass budget.total; see"
            " `journalctl -u rayform-agent` there"
        )
    health.spending = Spending.of(status, machines)
    _add_machines(health, status, machines)
    _add_agents(health, status)
    _add_shutdown(health, status)
    for group, id_ in config["metadata"]["rayform"].get("reservations", {}).items():
        try:
            health.notes.append(f"group {group}: {fleet.reservation(id_)}")
        except LaunchError as error:
            health.notes.append(f"group {group}: {error}")
    return health


def _add_machines(health: Health, status: ClusterStatus, machines: Sequence[Node]) -> None:
    by_id = {each.id: each for each in machines if each.running}
    for node in sorted(status.nodes + status.draining, key=lambda each: (each.node_type != "head", each.node_type)):
        shown = ShownNode(**dict(node))
        if machine := by_id.pop(node.instance, None):
            shown.started, shown.machine = machine.launched or node.started, machine.machine
            shown.market = ("spot" if machine.is_spot else "on demand") if machine.machine else ""
        health.nodes.append(shown)
    health.notes += [
        f"{each.id} ({each.node_type}) has run for {duration(status.time - each.launched)}, and is not in Ray yet."
        for each in by_id.values()
    ]


def _add_agents(health: Health, status: ClusterStatus) -> None:
    for node in status.nodes + status.draining:
        is_head = node.node_type == "head"
        if not (beat := (status.heartbeats or {}).get("head" if is_head else node.id)):
            continue
        age = max(0, status.time - beat.time)
        health.agents[node.instance] = AgentHealth(heartbeat_seconds_ago=round(age), disk_free_mb=beat.disk_free_mb)
        if is_head:
            continue
        if beat.ends_at:
            health.notes.append(
                f"{node.instance} is draining: in {duration(beat.ends_at - status.time)} {beat.ends_because}."
            )
        if age > HEARTBEAT_IS_OLD_AFTER:
            health.problems.append(f"the agent of {node.instance} has been silent for {duration(age)}")
        elif beat.disk_free_mb is not None and beat.disk_free_mb < DISK_IS_FULL_BELOW_MB:
            health.problems.append(f"the disk of {node.instance} is full")


def _add_shutdown(health: Health, status: ClusterStatus) -> None:
    beat = status.heartbeat
    ends_at, because = beat.ends_at, beat.ends_because
    # The heartbeat may be a few seconds behind.
    in_use = beat.in_use or next((f"{each.kind} {each.name} is running" for each in status.work), "")
    if beat.unsure_because:
        health.problems.append(
            f"the agent cannot tell whether the cluster is busy, so shutdown.idle waits: {beat.unsure_because}"
        )
    elif in_use and "idle" in because:
        health.notes.append(f"The cluster is not idle: {in_use}.")
    if (beat.unsure_because or in_use) and "idle" in because:
        ends_at, because = beat.ends_by, beat.ends_by_because
    if ends_at and status.agent_running:
        health.seconds_left = max(0, round(ends_at - status.time))
        health.notes.append(f"In {duration(health.seconds_left)} {because}, and the cluster ends.")
    if status.job and status.job.ends_the_cluster:
        health.notes.append("The cluster ends when its job, and every other job that was submitted, has ended.")
