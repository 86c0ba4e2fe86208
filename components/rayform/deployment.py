"""What RayCluster gives a target, and what it gets back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pulumi

from rayform.launch.request import Request
from rayform.render.model import Contents
from rayform.spec import ClusterSpec


@dataclass(frozen=True)
class Context:
    parent: pulumi.ComponentResource
    name: str
    """The component's name, with which its children's names start."""
    identity: tuple[str, ...]
    """What tells this cluster from others with the same spec; see `render.names.cluster_name`."""
    contents: Contents = field(default_factory=Contents)
    node_secrets: Mapping[str, pulumi.Output[str]] = field(default_factory=dict)

    def options(self, **more: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self.parent, **more)


@dataclass(frozen=True)
class Deployment:
    ray_cluster_yaml: pulumi.Output[str]
    head_address: pulumi.Output[str] | None
    auth_token: pulumi.Output[str]
    ssh_private_key: pulumi.Output[str] | None = None
    ids: dict[str, Any] = field(default_factory=dict)


def launch_request(spec: ClusterSpec, config: dict[str, Any], place: dict[str, Any]) -> str:
    return Request(
        target=spec.target,
        place=place,
        config=config,
        launch=spec.launch,
        timeout=spec.launch_timeout,
        when_busy=spec.when_busy,
    ).model_dump_json()
