"""What RayCluster gives a target, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import pulumi

from rayform.core.fingerprint import fingerprint, non_default_values
from rayform.core.plan import Contents, Proof, RayConfig, TargetConfig
from rayform.launch.drift import DriftReport
from rayform.launch.request import Request
from rayform.node.messages import Fingerprint
from rayform.render.config import outline, ray_config
from rayform.spec import ClusterSpec

Ids: TypeAlias = Mapping[str, object]
"""A target's own stack outputs, by name. One that is None is left out."""


@dataclass(frozen=True)
class Context:
    parent: pulumi.ComponentResource
    name: str
    """The component's name, with which its children's names start."""
    cluster: str
    spec: ClusterSpec
    contents: Contents
    node_secrets: Mapping[str, pulumi.Output[str]]

    def options(self, depends_on: Sequence[pulumi.Resource] = ()) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self.parent, depends_on=list(depends_on))

    def fingerprint(self) -> pulumi.Output[Fingerprint]:
        resolved = pulumi.Output.all(non_default_values(self.spec), dict(self.node_secrets))
        return pulumi.Output.unsecret(
            resolved.apply(lambda known: fingerprint(self.spec, known[0], self.contents, known[1]))
        )

    def config(self, target: TargetConfig, fingerprint: Fingerprint, report: DriftReport) -> RayConfig:
        versions = replace(self.contents.versions, ray=report.ray or self.contents.versions.ray)
        return ray_config(self.spec, self.cluster, target, replace(self.contents, versions=versions), fingerprint)

    def early_config(self, auth: RayConfig, nodes: TargetConfig, fingerprint: Fingerprint) -> RayConfig:
        """The part of the config that is known before any resource is: enough to find and reach the cluster."""
        known = outline(self.spec, nodes, self.contents, fingerprint)
        return {"cluster_name": self.cluster, "auth": auth, "metadata": {"rayform": known.for_config()}}

    def request(self, config: RayConfig, place: dict[str, str], proof: Proof | None = None) -> str:
        spec = self.spec
        return Request(
            target=spec.target,
            place=place,
            config=config,
            launch=spec.launch,
            timeout=spec.launch_timeout,
            when_busy=spec.when_busy,
            component=self.name,
            proof=proof,
        ).model_dump_json()

    def announce(self, report: DriftReport) -> DriftReport:
        """Tells the user, in the preview too, what this update does."""
        if report.refusal:
            raise pulumi.RunError(report.refusal)
        if report.cost:
            pulumi.log.info(report.cost, self.parent)
        for group, reservation in report.reservations.items():
            pulumi.log.info(f"group {group}: {reservation}", self.parent)
        if report.news:
            (pulumi.log.warn if report.disruptive else pulumi.log.info)(report.news, self.parent)
        return report


@dataclass(frozen=True)
class Deployment:
    ray_cluster_yaml: pulumi.Output[str] | None = None
    head_address: pulumi.Output[str] | None = None
    auth_token: pulumi.Output[str] | None = None
    ssh_private_key: pulumi.Output[str] | None = None
    ids: Ids = field(default_factory=dict)
