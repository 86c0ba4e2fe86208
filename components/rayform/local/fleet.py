"""The launcher's view of a local cluster."""

import os
from collections.abc import Collection, Mapping, Sequence

from rayform.launch.fleet import Fleet, Node
from rayform.launch.request import ClusterRef, Secrets
from rayform.local.config import nodes_path
from rayform.local.nodes import LocalNodes


class LocalFleet(Fleet):
    poll_seconds = 0.2

    def __init__(self, cluster: str) -> None:
        self._nodes = LocalNodes(nodes_path(cluster))

    def nodes(self) -> list[Node]:
        # A node can have a folder but no process (after a reboot), or the reverse (its folder was deleted).
        tags, running = self._nodes.tags(), self._nodes.running()
        return [
            Node(id, tags.get(id, {}), id in running, "127.0.0.1", launched=self._nodes.launched(id))
            for id in sorted({*tags, *running})
        ]

    def terminate(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            self._nodes.terminate(node.id)

    def tag(self, nodes: Sequence[Node], tags: Mapping[str, str]) -> None:
        current = self._nodes.tags()
        for node in nodes:
            self._nodes.write_tags(node.id, {**current[node.id], **tags})

    def untag(self, nodes: Sequence[Node], keys: Collection[str]) -> None:
        raise NotImplementedError("a local spec has no tags")

    def command(self, node: Node, script: str, terminal: bool = False) -> tuple[list[str], dict[str, str]]:
        return ["bash", "-c", f"cd && {script}"], self._nodes.environment(node.id)

    def dashboard_port(self, head: Node) -> int:
        return int(self._nodes.environment(head.id)["RAYFORM_DASHBOARD_PORT"])

    def ray_environment(self) -> dict[str, str]:
        return dict(os.environ)


def open_fleet(ref: ClusterRef, secrets: Secrets) -> LocalFleet:
    return LocalFleet(ref.cluster)
