"""The way to a cluster's head, whatever its target."""

import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from pydantic import BaseModel

from rayform.core.errors import LaunchError
from rayform.node.messages import RayNode, Work
from rayform.node.paths import USUAL_PORTS

_TUNNEL_SECONDS = 60


@dataclass(frozen=True)
class Call:
    words: list[str]
    environment: Mapping[str, str] | None = None


class GroupSize(BaseModel):
    alive: int
    min: int
    max: int


class AgentHealth(BaseModel):
    heartbeat_seconds_ago: int
    disk_free_mb: int | None


class Health(BaseModel):
    problems: list[str] = []
    """The cluster is healthy if there are none."""
    not_scaling: list[str] = []
    groups: dict[str, GroupSize] = {}
    nodes: list[RayNode] = []
    work: list[Work] = []
    agents: dict[str, AgentHealth] = {}
    """By the node's instance id."""
    notes: list[str] = []


class HeadConnection(ABC):
    token: str
    ports: Mapping[str, int]
    """On its loopback."""
    logs: str
    """Ray's log folder, as shell text."""
    main_log: str

    @abstractmethod
    def call(self, script: str, terminal: bool = False) -> Call:
        """Runs bash where the head's Ray runs, in Ray's environment."""

    @abstractmethod
    def forwarding(self, options: list[str]) -> Call | None:
        """ssh to the head with these options, or None if the head is this machine."""

    @abstractmethod
    def health(self) -> Health: ...

    def run(self, script: str, terminal: bool = False) -> int:
        call = self.call(script, terminal)
        return subprocess.call(call.words, env=call.environment)

    @contextmanager
    def tunnel(self, *names: str) -> Iterator[tuple[dict[str, int], "subprocess.Popen[bytes] | None"]]:
        """Yields the port on this machine for each name, and the ssh that serves them."""
        ports = {name: _free_port(USUAL_PORTS[name]) for name in names}
        forwards = [f"-L127.0.0.1:{port}:127.0.0.1:{self.ports[name]}" for name, port in ports.items()]
        call = self.forwarding(["-N", "-oExitOnForwardFailure=yes", *forwards])
        if not call:
            yield {name: self.ports[name] for name in names}, None
            return
        with subprocess.Popen(call.words, env=call.environment, stdin=subprocess.DEVNULL) as ssh:
            try:
                deadline = time.monotonic() + _TUNNEL_SECONDS
                while not all(map(_listens, ports.values())):
                    if ssh.poll() is not None or time.monotonic() > deadline:
                        raise LaunchError("could not open an ssh tunnel to the head; `rayform doctor` may say why")
                    time.sleep(0.1)
                yield ports, ssh
            finally:
                ssh.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _free_port(preferred: int) -> int:
    with socket.create_server(("127.0.0.1", 0 if _listens(preferred) else preferred)) as server:
        return int(server.getsockname()[1])
