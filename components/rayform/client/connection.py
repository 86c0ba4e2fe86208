"""The way to one of a cluster's nodes, whatever its target."""

import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from rayform.core.errors import LaunchError

_TUNNEL_SECONDS = 60


@dataclass(frozen=True)
class Call:
    words: list[str]
    environment: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Tunnel:
    ports: dict[int, int]
    """This machine's port for each of the node's."""
    ssh: "subprocess.Popen[bytes] | None"
    """None if the node is this machine."""


class Connection(ABC):
    name: str

    @abstractmethod
    def call(self, script: str, terminal: bool = False) -> Call:
        """Runs bash where the node's Ray runs, in Ray's environment."""

    @abstractmethod
    def forwarding(self, options: list[str]) -> Call | None:
        """ssh to the node with these options, or None if the node is this machine."""

    @abstractmethod
    def ssh_settings(self) -> dict[str, str]:
        """For a host entry in the user's own ssh config."""

    def run(self, script: str, terminal: bool = False) -> int:
        call = self.call(script, terminal)
        return subprocess.call(call.words, env=call.environment)

    @contextmanager
    def brief_tunnel(self, port: int) -> Iterator[int]:
        """For one command's calls to a port of the node. It yields this machine's port."""
        with self.tunnel({port: 0}) as tunnel:
            yield tunnel.ports[port]

    @contextmanager
    def tunnel(self, wanted: Mapping[int, int]) -> Iterator[Tunnel]:
        """Takes the port that is liked here for each of the node's. One that is zero or in use gives any free one."""
        ports = {theirs: free_port(ours) for theirs, ours in wanted.items()}
        forwards = [f"-L127.0.0.1:{ours}:127.0.0.1:{theirs}" for theirs, ours in ports.items()]
        call = self.forwarding(["-N", "-oExitOnForwardFailure=yes", *forwards])
        if not call:
            yield Tunnel({theirs: theirs for theirs in wanted}, None)
            return
        with subprocess.Popen(call.words, env=call.environment, stdin=subprocess.DEVNULL) as ssh:
            try:
                deadline = time.monotonic() + _TUNNEL_SECONDS
                while not all(map(_listens, ports.values())):
                    if ssh.poll() is not None or time.monotonic() > deadline:
                        raise LaunchError(f"could not open an ssh tunnel to {self.name}; `rayform doctor` may say why")
                    time.sleep(0.05)
                yield Tunnel(ports, ssh)
            finally:
                ssh.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port(liked: int) -> int:
    try:
        server = socket.create_server(("127.0.0.1", 0 if _listens(liked) else liked))
    except OSError:
        server = socket.create_server(("127.0.0.1", 0))
    with server:
        return int(server.getsockname()[1])
