"""What the head says about the cluster."""

import subprocess
from typing import Any, Literal

from pydantic import BaseModel

from rayform.launch.errors import LaunchError
from rayform.launch.fleet import Fleet, Node
from rayform.render.names import NODE_ENVIRONMENT, NODE_FOLDER


class HeadUnreachableError(LaunchError):
    pass


class RayNode(BaseModel):
    id: str
    instance: str
    node_type: str
    ip: str
    resources: dict[str, float] = {}
    free: dict[str, float] = {}


class Starting(BaseModel):
    id: str
    node_type: str


class Trouble(BaseModel):
    """Why a group is not growing, as the head's supervisor last saw it."""

    kind: Literal["refused", "failed"]
    """The cloud turned a launch down, or a node started but could not join."""
    reason: str
    time: float
    paused: bool = False


class Work(BaseModel):
    kind: str
    name: str
    node: str | None = None


class Status(BaseModel):
    groups: dict[str, Any]
    """The groups of the config that the head runs."""
    ray_running: bool
    autoscaler_running: bool = False
    autoscaler_reported: bool = False
    address: str = ""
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
    try:
        result = fleet.run(head, f". {NODE_ENVIRONMENT} && {command}", timeout)
    except subprocess.TimeoutExpired:
        raise HeadUnreachableError(f"the head ({head.id}) did not answer in {timeout:.0f} s") from None
    if result.returncode:
        raise HeadUnreachableError(f"the head ({head.id}) failed to answer: {result.stderr.strip()[-600:]}")
    return result.stdout


def read_status(fleet: Fleet, head: Node, *options: str) -> Status:
    output = run_on_head(fleet, head, " ".join([f"python -B {NODE_FOLDER}/status.py", *options]))
    return Status.model_validate_json(output.splitlines()[-1])
