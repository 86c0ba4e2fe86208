"""The head of a cluster that Ray's launcher started."""

from rayform.daily.head import USUAL_PORTS, Call, GroupSize, Head, Health
from rayform.launch.errors import LaunchError
from rayform.launch.fleet import Fleet
from rayform.launch.readiness import RAY_LOGS, troubles
from rayform.launch.request import Request
from rayform.launch.ssh import SshFleet
from rayform.launch.status import Status, read_status
from rayform.render.names import NODE_ENVIRONMENT


class FleetHead(Head):
    logs = RAY_LOGS
    main_log = "monitor.log"

    def __init__(self, request: Request, fleet: Fleet, token: str) -> None:
        node = fleet.head()
        if not node:
            raise LaunchError(f"{request.cluster} has no running head; `pulumi up` starts one")
        if missing := fleet.missing_tools():
            raise LaunchError("\n".join(missing))
        fleet.reconnect_seconds = 0  # Somebody is waiting for the answer.
        self._fleet, self._node, self.token = fleet, node, token
        monitoring = USUAL_PORTS if request.metadata.get("monitoring") else {}
        self.ports = monitoring | {"dashboard": fleet.dashboard_port(node)}

    def call(self, script: str, terminal: bool = False) -> Call:
        return Call(*self._fleet.command(self._node, f". {NODE_ENVIRONMENT} && {script}", terminal))

    def forwarding(self, options: list[str]) -> Call | None:
        if not isinstance(self._fleet, SshFleet):
            return None
        return Call(self._fleet.ssh(self._node, *options), self._fleet.ray_environment())

    def health(self) -> Health:
        return health_of(read_status(self._fleet, self._node, "--work"), self._fleet)


def health_of(status: Status, fleet: Fleet) -> Health:
    if not status.ray_running:
        return Health(problems=["Ray is not running on the head; terminate it, and run `pulumi up`"])
    groups = {
        name: GroupSize(alive=status.alive(name), min=group["min"], max=group["max"])
        for name, group in status.groups.items()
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
    reasons = [*troubles(status, fleet), *(full if status.demand else [])]
    return Health(problems=problems, not_scaling=reasons, groups=groups, nodes=status.nodes, work=status.work)
