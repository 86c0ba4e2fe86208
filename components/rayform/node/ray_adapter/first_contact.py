"""Makes Ray notice a new machine as soon as it has booted. By itself, it tries ssh about every eight seconds."""

import socket
import time
from typing import Any

_EVERY = 0.25
_LONGEST_BOOT = 60
"""After so many seconds it is left to Ray, whose attempts also say why they fail."""


def install() -> None:
    from ray.autoscaler._private import command_runner, updater

    wait_ready = updater.NodeUpdater.wait_ready

    def once_it_listens(node: Any, deadline: float) -> Any:
        ssh = getattr(node.cmd_runner, "ssh_command_runner", node.cmd_runner)
        is_direct = isinstance(ssh, command_runner.SSHCommandRunner) and not ssh.ssh_proxy_command
        address, give_up = is_direct and ssh._get_node_ip(), time.monotonic() + _LONGEST_BOOT
        while address and time.monotonic() < give_up and not _listens(address):
            if node.provider.is_terminated(node.node_id):
                break
        return wait_ready(node, deadline)

    # Providers answer from their last listing, so this costs no call to the cloud.
    updater.NodeUpdater.wait_ready, updater.READY_CHECK_INTERVAL = once_it_listens, 1


def _listens(address: str) -> bool:
    next_try = time.monotonic() + _EVERY
    try:
        socket.create_connection((address, 22), timeout=1).close()
    except OSError:
        time.sleep(max(0, next_try - time.monotonic()))
        return False
    return True
