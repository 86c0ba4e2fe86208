"""ssh to a node, as the `auth` block of the Ray config says."""

import os
import shlex
import subprocess
from functools import partial
from pathlib import Path

from rayform.core.plan import RayConfig
from rayform.launch.fleet import Fleet, Node, run_quietly
from rayform.launch.shared_ssh import SharedConnection

# docker.sh leaves the way into the container there. The node knows best: the config may have changed since.
# If the container is not running, the command runs on the machine, where Ray has never been started.
_ENTER = (
    "$([ -e ~/.rayform/enter ] && docker ps -q -f 'name=^ray$' 2>&1 | grep -q . &&"
    " sed 's/exec/exec {flags}/' ~/.rayform/enter)"
)


class SshFleet(Fleet):
    reconnect_seconds = 120

    def __init__(self, auth: RayConfig) -> None:
        self._auth, self._keep_for = auth, 0
        self._connections: dict[str, SharedConnection] = {}

    def share_connections(self, idle_seconds: int) -> None:
        self._keep_for = idle_seconds

    def close_connections(self) -> None:
        while self._connections:
            self._connections.popitem()[1].control("exit")

    def shared(self, node: Node) -> SharedConnection | None:
        if not self._keep_for:
            return None
        if node.id not in self._connections:
            identity = [node.id, self.ssh_settings(node), self._keep_for]
            self._connections[node.id] = SharedConnection(identity, partial(self.ssh, node))
        self._connections[node.id].open(self.ray_environment(), self._keep_for)
        return self._connections[node.id]

    def ssh_settings(self, node: Node) -> dict[str, str]:
        """As in ssh's config file."""
        by_id = self._auth.get("ssh_proxy_use_node_id")
        settings = {
            "HostName": node.id if by_id else str(node.public_address or node.private_address),
            "User": self._auth["ssh_user"],
            "IdentityFile": '"{}"'.format(str(Path(self._auth["ssh_private_key"]).expanduser()).replace("%", "%%")),
            "IdentitiesOnly": "yes",
            "LogLevel": "ERROR",
            "ServerAliveInterval": "10",
            # As in Ray: addresses are reused, and nothing tells us a new node's host key.
            "StrictHostKeyChecking": "no",
            "UserKnownHostsFile": os.devnull,
        }
        if proxy := self._auth.get("ssh_proxy_command"):
            settings["ProxyCommand"] = proxy
        return settings

    def identity_variables(self) -> dict[str, str]:
        """Those that make the cloud's CLI act as the stack's provider does, as far as that takes no secret."""
        return {}

    def ssh(self, node: Node, *options: str) -> list[str]:
        settings = self.ssh_settings(node) | {"BatchMode": "yes", "ConnectTimeout": "20"}
        return ["ssh", *(f"-o{name}={value}" for name, value in settings.items()), *options, settings["HostName"]]

    def command(self, node: Node, script: str, terminal: bool = False) -> tuple[list[str], dict[str, str]]:
        enter = _ENTER.format(flags="-it" if terminal else "-i")
        shared = None if terminal else self.shared(node)  # It would keep the terminal if this command were killed.
        words = [
            *self.ssh(node, *(shared.options if shared else ()), "-t" if terminal else "-T"),
            f"{enter} bash -c {shlex.quote(script)}",
        ]
        return words, self.ray_environment()

    def run_on_the_machine(self, node: Node, script: str, timeout: float) -> subprocess.CompletedProcess[str]:
        return run_quietly([*self.ssh(node, "-T"), script], self.ray_environment(), timeout)
