"""The options that choose a stack's cluster, for the commands that act on one."""

import functools
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from rayform.cli.options import stack_option
from rayform.cli.pulumi_cli import ask_pulumi

if TYPE_CHECKING:
    from rayform.client.cluster import Cluster
    from rayform.client.state import SavedCluster


@dataclass(frozen=True)
class Selection:
    stack: str | None
    cluster: str | None

    def saved(self) -> "SavedCluster":
        from rayform.client.state import SavedCluster

        return SavedCluster.from_export(ask_pulumi("stack", "export", "--show-secrets", stack=self.stack), self.cluster)

    def open(self) -> "Cluster":
        from rayform.client.recent import open_cluster
        from rayform.targets import target_named

        return open_cluster(vars(self), self.saved, lambda saved: target_named(saved.target).connect(saved))

    def command(self, name: str, *words: str) -> str:
        """Another command on the same cluster, for the user to type."""
        options = [f"--{option}={value}" for option, value in vars(self).items() if value]
        return shlex.join(["rayform", name, *options, *words])


def on_a_cluster(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --stack and --cluster, which the command gets as its first argument."""

    @stack_option
    @click.option("--cluster", "-c", help="Which cluster, if the stack has several: the name of its RayCluster.")
    @functools.wraps(command)
    def with_the_selection(stack: str | None, cluster: str | None, **others: Any) -> None:
        command(Selection(stack, cluster), **others)

    return with_the_selection
