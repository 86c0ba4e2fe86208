"""The head of a cluster that Ray's launcher started."""

from rayform.client.head import AgentHealth, Call, GroupSize, HeadConnection, Health
from rayform.client.state import SavedCluster
from rayform.core.errors import LaunchError
from rayform.core.times import duration
from rayform.core.tools import missing
from rayform.launch.fleet import Fleet, OpenFleet
from rayform.launch.head_client import RAY_LOGS, HeadClient, HeadError, HeadUnreachableError, NeverStartedError
from rayform.launch.readiness import scaling_problems
from rayform.launch.request import LaunchRequest
from rayform.launch.ssh import SshFleet
from rayform.launch.workspace import Workspace
from rayform.node.messages import DISK_IS_FULL_BELOW_MB, HEARTBEAT_IS_OLD_AFTER, ClusterStatus
from rayform.node.paths import ENVIRONMENT, SHELL_VARIABLE, USUAL_PORTS


class VmHead(HeadConnection):
    logs = RAY_LOGS
    main_log = "monitor.log"

    def __init__(self, saved: SavedCluster, open_fleet: OpenFleet) -> None:
        request = LaunchRequest.model_validate_json(saved.request)
        Workspace(request.cluster).write_secrets(saved.secrets)
        fleet = open_fleet(request, saved.secrets)
        node = fleet.head()
        if not node:
            raise LaunchError(f"{request.cluster} has no running head; `pulumi up` starts one")
        if absent := missing(fleet.tools()):
            raise LaunchError("\n".join(absent))
        self._fleet, self._node, self.token = fleet, node, saved.secrets.auth_token
        monitoring = USUAL_PORTS if request.metadata.monitoring else {}
        self.ports = monitoring | {"dashboard": fleet.dashboard_port(node)}

    def call(self, script: str, terminal: bool = False) -> Call:
        # A head whose set-up failed early has no environment, and is worth a look.
        prelude = f"export {SHELL_VARIABLE}=1; [ ! -e {ENVIRONMENT} ] || . {ENVIRONMENT}"
        return Call(*self._fleet.command(self._node, f"{prelude} && {script}", terminal))

    def forwarding(self, options: list[str]) -> Call | None:
        if not isinstance(self._fleet, SshFleet):
            return None
        return Call(self._fleet.ssh(self._node, *options), self._fleet.ray_environment())

    def health(self) -> Health:
        client = HeadClient(self._fleet, self._node, patient=False)
        try:
            return health_of(client.status(work=True), self._fleet)
        except (HeadUnreachableError, NeverStartedError):
            raise
        except HeadError as error:
            health = health_of(client.status(), self._fleet)
            health.problems.append(f"the running work cannot be listed: {error}")
            return health


def health_of(status: ClusterStatus, fleet: Fleet) -> Health:
    if not status.ray_running:
        return Health(problems=status.problems, notes=["The head's agent starts Ray again, and so does `pulumi up`."])
    groups = {
        name: GroupSize(alive=status.alive(name), min=group.min, max=group.max) for name, group in status.groups.items()
    } | {"head": GroupSize(alive=status.alive("head"), min=1, max=1)}
    full = [f"group {name} is at its max" for name, size in groups.items() if name != "head" and size.alive >= size.max]
    health = Health(
        problems=status.problems,
        not_scaling=[*scaling_problems(status, fleet), *(full if status.demand else [])],
        groups=groups,
        nodes=status.nodes,
        work=status.work,
    )
    _add_agents(health, status)
    _add_shutdown(health, status)
    return health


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
    if beat.unsure_because:
        health.problems.append(
            f"the agent cannot tell whether the cluster is busy, so shutdown.idle waits: {beat.unsure_because}"
        )
    elif beat.in_use and "idle" in beat.ends_because:
        health.notes.append(f"The cluster is not idle: {beat.in_use}.")
    elif beat.ends_at and status.agent_running:
        health.notes.append(f"In {duration(beat.ends_at - status.time)} {beat.ends_because}, and the cluster ends.")
