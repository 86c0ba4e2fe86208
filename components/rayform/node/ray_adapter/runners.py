"""Reaches workers from the head, in the way that Ray's autoscaler does."""

import subprocess
import threading
from pathlib import Path
from typing import Any

from ..messages import UpdatedWorker
from ..paths import FILES_BEFORE
from . import providers


class Runner:
    def __init__(self, runner: Any, mounts: dict[str, str]) -> None:
        self._runner, self._mounts = runner, mounts

    def send(self, folder: str) -> None:
        options = {"docker_mount_if_possible": True, "rsync_exclude": [FILES_BEFORE]}
        self._runner.run_rsync_up(f"{Path(folder).expanduser()}/", f"{folder}/", options=options)

    def start_container(self) -> None:
        self._runner.run_init(as_head=False, file_mounts=self._mounts, sync_run_yet=True)

    def on_the_machine(self, command: str) -> str:
        return self._run(command, "host")

    def beside_ray(self, command: str) -> str:
        return self._run(command, "auto")

    def _run(self, command: str, where: str) -> str:
        return str(self._runner.run(command, with_output=True, run_env=where).decode(errors="replace"))


class Runners:
    def __init__(self, ray_config: dict[str, Any]) -> None:
        self._config, self._provider, self._lock = ray_config, providers.for_config(ray_config), threading.Lock()
        self._provider.non_terminated_nodes({})  # Providers answer from their last listing.

    def of(self, worker: UpdatedWorker) -> Runner:
        docker = worker.docker and worker.docker | {"container_name": worker.container}
        auth, cluster = self._config["auth"], self._config["cluster_name"]
        runner = self._provider.get_command_runner("", worker.instance, auth, cluster, subprocess, True, docker)
        return Runner(runner, self._config["file_mounts"])

    def is_terminated(self, instance: str) -> bool:
        with self._lock:
            return instance not in self._provider.non_terminated_nodes({})
