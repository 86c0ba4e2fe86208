"""What RayCluster gives a target, and what it gets back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pulumi

from rayform.launch.look import Sighting
from rayform.launch.request import Request
from rayform.render.changes import Fingerprint, fingerprint, written
from rayform.render.config import launcher_ray_version, ray_config
from rayform.render.model import Contents, TargetConfig
from rayform.spec import ClusterSpec


@dataclass(frozen=True)
class Context:
    parent: pulumi.ComponentResource
    name: str
    """The component's name, with which its children's names start."""
    cluster: str
    spec: ClusterSpec
    contents: Contents
    node_secrets: Mapping[str, pulumi.Output[str]]

    def options(self, **more: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self.parent, **more)

    def fingerprint(self) -> pulumi.Output[Fingerprint]:
        def of(known: list[Any]) -> Fingerprint:
            return fingerprint(known[0], self.spec.target, self.contents, launcher_ray_version(), known[1])

        return pulumi.Output.unsecret(pulumi.Output.all(written(self.spec), dict(self.node_secrets)).apply(of))

    def config(self, target: TargetConfig, fingerprint: Fingerprint) -> dict[str, Any]:
        return ray_config(self.spec, self.cluster, target, self.contents, launcher_ray_version(), fingerprint)

    def outline(self, auth: Mapping[str, Any], fingerprint: Fingerprint) -> dict[str, Any]:
        """The part of the config that is known before any resource is: enough to find and reach the cluster."""
        groups = {name: {"max": group.max} for name, group in self.spec.workers.items()}
        metadata = {"fingerprint": fingerprint.model_dump(), "groups": groups}
        return {"cluster_name": self.cluster, "auth": dict(auth), "metadata": {"rayform": metadata}}

    def request(self, config: dict[str, Any], place: dict[str, Any]) -> str:
        spec = self.spec
        return Request(
            target=spec.target,
            place=place,
            config=config,
            launch=spec.launch,
            timeout=spec.launch_timeout,
            when_busy=spec.when_busy,
        ).model_dump_json()

    def announce(self, sighting: Sighting) -> str:
        """Tells the user, in the preview too, what this update does. Returns the launch id."""
        if sighting.news:
            (pulumi.log.warn if sighting.disruptive else pulumi.log.info)(sighting.news, self.parent)
        return sighting.launch_id


@dataclass(frozen=True)
class Deployment:
    ray_cluster_yaml: pulumi.Output[str] | None = None
    head_address: pulumi.Output[str] | None = None
    auth_token: pulumi.Output[str] | None = None
    ssh_private_key: pulumi.Output[str] | None = None
    ids: dict[str, Any] = field(default_factory=dict)
