"""The GCP target."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from rayform.core.cost import Estimate, group_limits
from rayform.gcp import checks, config, prices

if TYPE_CHECKING:
    import pulumi

    from rayform.client.cluster import Cluster
    from rayform.client.state import SavedCluster
    from rayform.infra.context import Context, Deployment
    from rayform.launch.fleet import Fleet
    from rayform.launch.request import ClusterRef, ProviderSettings, Secrets
    from rayform.spec import ClusterSpec, Finding


class GcpTarget:
    check = staticmethod(checks.check)
    render = staticmethod(config.render)

    def check_live(self, spec: ClusterSpec, parent: pulumi.Resource) -> Iterable[Finding]:
        from rayform.gcp.lookups import check_live

        return check_live(spec, parent)

    def deploy(self, context: Context) -> Deployment:
        from rayform.gcp.deploy import deploy

        return deploy(context)

    def provider_config(self, section: Mapping[str, object]) -> dict[str, object]:
        return {}

    def doctor(self, spec: ClusterSpec, cluster: str, provider: ProviderSettings) -> Iterable[Finding]:
        from rayform.gcp.doctor import examine

        return examine(spec, cluster, provider)

    def cost(self, spec: ClusterSpec, provider: ProviderSettings) -> Estimate:
        return Estimate.of(group_limits(spec), prices.prices(prices.billables(spec)))

    def connect(self, saved: SavedCluster) -> Cluster:
        from rayform.client.vm_cluster import VmCluster

        return VmCluster(saved, self.fleet)

    def fleet(self, ref: ClusterRef, secrets: Secrets) -> Fleet:
        from rayform.gcp.fleet import GceFleet

        return GceFleet(ref, secrets)
