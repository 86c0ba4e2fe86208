"""The cluster in a stack, for the commands that act on one."""

from rayform.cli.pulumi_cli import ask_pulumi
from rayform.client.head import HeadConnection
from rayform.client.state import SavedCluster
from rayform.targets import target_named


def read_saved_cluster(stack: str | None) -> SavedCluster:
    return SavedCluster.from_export(ask_pulumi("stack", "export", "--show-secrets", stack=stack))


def connect(stack: str | None) -> HeadConnection:
    saved = read_saved_cluster(stack)
    return target_named(saved.target).connect(saved)
