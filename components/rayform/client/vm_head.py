"""The head of a cluster that Ray's launcher started."""

from rayform.client.head import Call, GroupSize, HeadConnection, Health
from rayform.client.state import SavedCluster
from rayform.core.errors import LaunchError
from rayform.core.tools import missing
from rayform.launch.fleet import Fleet, OpenFleet
from rayform.launch.head_client import RAY_LOGS, HeadClient
from rayform.launch.readiness import scaling_problems
from rayform.launch.request import LaunchRequest
from rayform.launch.ssh import SshFleet
from rayform.launch.workspace import Workspace
from rayform.node.messages import ClusterStatus
from rayform.node.paths import ENVIRONMENT, USUAL_PORTS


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
        return Call(*self._fleet.command(self._node, f". {ENVIRONMENT} && {script}", terminal))

    def forwarding(self, options: list[str]) -> Call | None:
        if not isinstance(self._fleet, SshFleet):
            return None
        return Call(self._fleet.ssh(self._node, *options), self._fleet.ray_environment())

    def health(self) -> Health:
        return health_of(HeadClient(self._fleet, self._node, patient=False).status(work=True), self._fleet)


def health_of(status: ClusterStatus, fleet: Fleet) -> Health:
    if not status.ray_running:
        return Health(problems=["Ray is not running on the head; terminate it, and run `pulumi up`"])
    groups = {
        name: GroupSize(alive=status.alive(name), min=group.min, max=group.max) for name, group in status.groups.items()
    } | {"head": GroupSize(alive=status.alive("head"), min=1, max=1)}
    problems = [
        *([] if status.autoscaler_running else ["the autoscaler is not running; see `rayform logs`"]),
        *(
            f"group {name} has {size.alive} of {size.min} nodes"
            for name, size in groups.items()
            if size.alive < size.min
        ),
        *(f"group {name} is paused" for name, trouble in status.troubles.items() if trouble.paused),
    ]
    full = [f"group {name} is at its max" for name, size in groups.items() if name != "head" and size.alive >= size.max]
    reasons = [*scaling_problems(status, fleet), *(full if status.demand else [])]
    return Health(problems=problems, not_scaling=reasons, groups=groups, nodes=status.nodes, work=status.work)
