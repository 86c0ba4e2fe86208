"""The node provider that Ray's launcher and autoscaler load for the local target."""

import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import click
from ray.autoscaler.command_runner import CommandRunnerInterface
from ray.autoscaler.node_provider import NodeProvider

from rayform.local.nodes import LocalNodes
from rayform.node import atomic
from rayform.node.ledger import Billed


class LocalNodeProvider(NodeProvider):  # type: ignore[misc]
    def __init__(self, provider_config: dict[str, Any], cluster_name: str) -> None:
        super().__init__(provider_config, cluster_name)
        self._nodes = LocalNodes(provider_config["root"])
        self._tag_lock = threading.Lock()

    def prepare_for_head_node(self, cluster_config: dict[str, Any]) -> dict[str, Any]:
        # The head has a HOME of its own.
        cluster_config["provider"]["root"] = str(self._nodes.root)
        return cluster_config

    def non_terminated_nodes(self, tag_filters: dict[str, str]) -> list[str]:
        return [node for node, tags in self._nodes.tags().items() if tag_filters.items() <= tags.items()]

    def billed(self) -> list[Billed]:
        tags = self._nodes.tags()
        return [Billed(node, tags[node]["ray-user-node-type"], "", self._nodes.launched(node)) for node in tags]

    def is_running(self, node_id: str) -> bool:
        return node_id in self._nodes.tags()

    def is_terminated(self, node_id: str) -> bool:
        return not self.is_running(node_id)

    def node_tags(self, node_id: str) -> dict[str, str]:
        return self._nodes.tags().get(node_id, {})

    def internal_ip(self, node_id: str) -> str:
        return "127.0.0.1"

    external_ip = internal_ip

    def create_node(self, node_config: dict[str, Any], tags: dict[str, str], count: int) -> None:
        for _ in range(count):
            self._nodes.create(tags)

    def set_node_tags(self, node_id: str, tags: dict[str, str]) -> None:
        with self._tag_lock:
            if current := self.node_tags(node_id):
                self._nodes.write_tags(node_id, current | tags)

    def terminate_node(self, node_id: str) -> None:
        self._nodes.terminate(node_id)

    def get_command_runner(self, log_prefix: str, node_id: str, *_: Any, **__: Any) -> "LocalRunner":
        return LocalRunner(self._nodes, node_id)


class LocalRunner(CommandRunnerInterface):  # type: ignore[misc]
    def __init__(self, nodes: LocalNodes, node: str) -> None:
        self._nodes, self._node = nodes, node
        self._home = nodes.root / node

    def run(
        self,
        cmd: str | None = None,
        *,
        port_forward: list[tuple[int, int]] | None = None,
        with_output: bool = False,
        environment_variables: dict[str, Any] | None = None,
        **_: Any,
    ) -> bytes:
        environment = self._nodes.environment(self._node)
        if port_forward:
            raise click.ClickException(
                f"a local cluster needs no tunnel: open http://127.0.0.1:{environment['RAYFORM_DASHBOARD_PORT']}"
            )
        for name, value in (environment_variables or {}).items():
            environment[name] = value if isinstance(value, str) else json.dumps(value)
        result = subprocess.run(
            ["bash", "-c", f"[ ! -f ~/.bashrc ] || . ~/.bashrc; {cmd or ''}"],
            stdout=subprocess.PIPE if with_output else sys.stdout,
            stderr=sys.stderr,
            cwd=self._home,
            env=environment,
            start_new_session=True,
        )
        if result.returncode:
            raise click.ClickException(f"Command failed with status {result.returncode}.")
        return result.stdout

    def run_rsync_up(self, source: str, target: str, options: Any = None) -> None:
        _copy(Path(source), self._on_node(target))

    def run_rsync_down(self, source: str, target: str, options: Any = None) -> None:
        _copy(self._on_node(source), Path(target))

    def remote_shell_command_str(self) -> str:
        return f"cd {self._home}"

    def _on_node(self, path: str) -> Path:
        return self._home / path.removeprefix("~/")


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True, copy_function=_copy_by_rename)
    else:
        _copy_by_rename(str(source), str(target))


def _copy_by_rename(source: str, target: str) -> None:
    """As rsync does it, so that no reader sees half a file."""
    with atomic.draft_in(Path(target).parent) as draft:
        shutil.copy2(source, draft)
        draft.replace(target)
