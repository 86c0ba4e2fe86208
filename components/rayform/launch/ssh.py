"""ssh to a node, as the `auth` block of the Ray config says."""

import os
import shlex
import subprocess
from pathlib import Path

from rayform.core.plan import RayConfig
from rayform.launch.fleet import Fleet, Node, run_quietly

# docker.sh leaves the way into the container there. The node knows best: the config may have changed since.
# If the container is not running, the command runs on the machine, where Ray has never been started.
_ENTER = (
    "$([ -e ~/.rayform/enter ] && docker ps -q -f 'name=^ray$' 2>&1 | grep -q . &&"
    " sed 's/exec/exec {flags}/' ~/.rayform/enter)"
)


class SshFleet(Fleet):
    reconnect_seconds = 120

    def __init__(self, auth: RayConfig) -> None:
        self._auth = auth

    def ssh(self, node: Node, *options: str) -> list[str]:
        settings = {
            "BatchMode": "yes",
            "ConnectTimeout": "20",
            "IdentitiesOnly": "yes",
            "LogLevel": "ERROR",
            "ServerAliveInterval": "10",
            # As in Ray: addresses are reused, and nothing tells us a new node's host key.
            "StrictHostKeyChecking": "no",
            "UserKnownHostsFile": os.devnull,
        }
        if proxy := self._auth.get("ssh_proxy_command"):
            settings["ProxyCommand"] = proxy
        host = node.id if self._auth.get("ssh_proxy_use_node_id") else node.public_address or node.private_address
        key = Path(self._auth["ssh_private_key"]).expanduser()
        flags = [f"-o{name}={value}" for name, value in settings.items()]
        return ["ssh", "-i", str(key), *flags, *options, f"{self._auth['ssh_user']}@{host}"]

    def command(self, node: Node, script: str, terminal: bool = False) -> tuple[list[str], dict[str, str]]:
        enter = _ENTER.format(flags="-it" if terminal else "-i")
        words = [*self.ssh(node, "-t" if terminal else "-T"), f"{enter} bash -c {shlex.quote(script)}"]
        return words, self.ray_environment()

    def run_on_the_machine(self, node: Node, script: str, timeout: float) -> subprocess.CompletedProcess[str]:
        return run_quietly([*self.ssh(node, "-T"), script], self.ray_environment(), timeout)
