"""The AWS target."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from rayform.aws import checks, config
from rayform.core.cost import Estimate, group_limits

if TYPE_CHECKING:
    import pulumi

    from rayform.client.cluster import Cluster
    from rayform.client.state import SavedCluster
    from rayform.infra.context import Context, Deployment
    from rayform.launch.fleet import Fleet
    from rayform.launch.request import ClusterRef, ProviderSettings, Secrets
    from rayform.spec import ClusterSpec, Finding


class AwsTarget:
    check = staticmethod(checks.check)
    render = staticmethod(config.render)

    def check_live(self, spec: ClusterSpec, parent: pulumi.Resource) -> Iterable[Finding]:
        from rayform.aws.lookups import check_live, region_of

        return check_live(spec, region_of(config.settings(spec).region, parent))

    def deploy(self, context: Context) -> Deployment:
        from rayform.aws.deploy import deploy

        return deploy(context)

    def provider_config(self, section: Mapping[str, object]) -> dict[str, object]:
        return {"aws:region": section["region"]}

    def doctor(self, spec: ClusterSpec, cluster: str, provider: ProviderSettings) -> Iterable[Finding]:
        from rayform.aws.doctor import examine

        return examine(spec, cluster, provider)

    def cost(self, spec: ClusterSpec, provider: ProviderSettings) -> Estimate:
        from rayform.aws import prices
        from rayform.aws.account import clients_for

        clients = clients_for(config.settings(spec).region, provider)
        return Estimate.of(group_limits(spec), prices.prices(prices.billables(spec), clients))

    def connect(self, saved: SavedCluster) -> Cluster:
        from rayform.client.vm_cluster import VmCluster

        return VmCluster(saved, self.fleet)

    def fleet(self, ref: ClusterRef, secrets: Secrets) -> Fleet:
        from rayform.aws.fleet import Ec2Fleet

        return Ec2Fleet(ref, secrets)
