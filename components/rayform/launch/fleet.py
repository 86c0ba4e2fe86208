"""A cluster's nodes as the target sees them, whether or not Ray runs on them."""

import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Node:
    id: str
    tags: Mapping[str, str]
    running: bool
    """False while it is stopped or on its way out."""
    address: str | None = None

    @property
    def is_head(self) -> bool:
        return self.tags.get("ray-node-type") == "head"

    @property
    def node_type(self) -> str:
        return self.tags.get("ray-user-node-type", "unknown")

    @property
    def was_set_up(self) -> bool:
        """Ray writes this tag when a node's first set-up and start have succeeded."""
        return "ray-runtime-config" in self.tags


class Fleet(ABC):
    poll_seconds: float = 2
    passing_errors: Sequence[str] = ()
    """Text in a failed `ray up` that means: try again shortly."""

    @abstractmethod
    def nodes(self) -> list[Node]:
        """Every node that is not yet gone, in any state."""

    @abstractmethod
    def terminate(self, nodes: Sequence[Node]) -> None:
        """Starts removing the nodes. One that is already gone is no error."""

    @abstractmethod
    def run(self, node: Node, command: str, timeout: float) -> subprocess.CompletedProcess[str]:
        """Runs a bash command where the node's Ray runs."""

    @abstractmethod
    def ray_environment(self) -> dict[str, str]:
        """The environment in which Ray's CLI acts on these nodes."""

    def tools(self) -> Mapping[str, str]:
        """The programs that Ray's CLI needs here, each with how to get it."""
        return {}

    def missing_tools(self) -> list[str]:
        return missing(self.tools())

    def head(self) -> Node | None:
        return next((node for node in self.nodes() if node.is_head and node.running), None)


def missing(tools: Mapping[str, str]) -> list[str]:
    return [f"{tool} is not on the PATH; {mend}" for tool, mend in tools.items() if not shutil.which(tool)]
