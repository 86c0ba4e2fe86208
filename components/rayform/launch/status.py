"""What the head says about the cluster."""

import subprocess
import time
from typing import Any

from pydantic import BaseModel

from rayform.launch.errors import LaunchError
from rayform.launch.fleet import Fleet, Node
from rayform.render.changes import Fingerprint
from rayform.render.names import NODE_ENVIRONMENT, NODE_FOLDER

_SSH_FAILED = 255


class HeadUnreachableError(LaunchError):
    pass


class RayNode(BaseModel):
    id: str
    instance: str
    node_type: str
    ip: str
    idle: bool = False
    resources: dict[str, float] = {}
    free: dict[str, float] = {}

    def usage(self, resource: str) -> str:
        total = self.resources.get(resource, 0)
        return f"{total - self.free.get(resource, 0):g}/{total:g}"


class Starting(BaseModel):
    id: str
    node_type: str


class Trouble(BaseModel):
    """Why a group is not growing, as the head's supervisor last saw it."""

    refusals: dict[str, str] = {}
    """The cloud's last answer, for each node type that it would not launch."""
    seconds: float = 0
    """For how long it has refused."""
    failure: str = ""
    """Why the last node that started could not join."""
    paused: bool = False


class Work(BaseModel):
    kind: str
    name: str
    node: str | None = None


class Status(BaseModel):
    groups: dict[str, Any]
    """The groups of the config that the head runs."""
    fingerprint: Fingerprint
    ray_running: bool
    autoscaler_running: bool = False
    autoscaler_reported: bool = False
    address: str = ""
    demand: int = 0
    """How many requests wait for resources."""
    nodes: list[RayNode] = []
    starting: list[Starting] = []
    troubles: dict[str, Trouble] = {}
    work: list[Work] = []

    def alive(self, group: str) -> int:
        return sum(node.node_type in self.groups[group]["node_types"] for node in self.nodes)

    @property
    def short_groups(self) -> list[str]:
        return [name for name, group in self.groups.items() if self.alive(name) < group["min"]]

    @property
    def usable(self) -> bool:
        running = self.autoscaler_running and self.autoscaler_reported and self.alive("head") > 0
        return running and not self.short_groups


def run_on_head(fleet: Fleet, head: Node, command: str, timeout: float = 120) -> str:
    """Runs the command again if ssh itself fails, so it must be safe to repeat."""
    deadline = time.monotonic() + fleet.reconnect_seconds
    while True:
        try:
            result = fleet.run(head, f". {NODE_ENVIRONMENT} && {command}", timeout)
        except subprocess.TimeoutExpired:
            raise HeadUnreachableError(f"the head ({head.id}) did not answer in {timeout:.0f} s") from None
        if not result.returncode:
            return result.stdout
        advice = fleet.advice_on(result.stderr) if result.returncode == _SSH_FAILED else None
        if result.returncode != _SSH_FAILED or time.monotonic() >= deadline or (advice and advice.ends_ray_up):
            cause = result.stderr.strip()[-600:] + (f"\n{advice.mend}" if advice else "")
            raise HeadUnreachableError(f"the head ({head.id}) failed to answer: {cause}")
        time.sleep(fleet.poll_seconds)


def run_script(fleet: Fleet, head: Node, call: str, timeout: float = 120) -> str:
    """Runs one of the Python scripts of render/node."""
    return run_on_head(fleet, head, f"python -B {NODE_FOLDER}/{call}", timeout)


def read_status(fleet: Fleet, head: Node, *options: str) -> Status:
    return Status.model_validate_json(run_script(fleet, head, " ".join(["status.py", *options])).splitlines()[-1])
