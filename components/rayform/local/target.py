"""The local target."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from rayform.local import config

if TYPE_CHECKING:
    import pulumi

    from rayform.client.cluster import Cluster
    from rayform.client.state import SavedCluster
    from rayform.core.cost import Estimate
    from rayform.infra.context import Context, Deployment
    from rayform.launch.fleet import Fleet
    from rayform.launch.request import ClusterRef, ProviderSettings, Secrets
    from rayform.spec import ClusterSpec, Finding


class LocalTarget:
    check = staticmethod(config.check)
    render = staticmethod(config.render)

    def check_live(self, spec: ClusterSpec, parent: pulumi.Resource) -> Iterable[Finding]:
        return config.check(spec)

    def deploy(self, context: Context) -> Deployment:
        from rayform.local.deploy import deploy

        return deploy(context)

    def provider_config(self, section: Mapping[str, object]) -> dict[str, object]:
        return {}

    def doctor(self, spec: ClusterSpec, cluster: str, provider: ProviderSettings) -> Iterable[Finding]:
        return ()

    def cost(self, spec: ClusterSpec, provider: ProviderSettings) -> Estimate:
        return config.estimate(spec)

    def connect(self, saved: SavedCluster) -> Cluster:
        from rayform.client.vm_cluster import VmCluster

        return VmCluster(saved, self.fleet)

    def fleet(self, ref: ClusterRef, secrets: Secrets) -> Fleet:
        from rayform.local.fleet import open_fleet

        return open_fleet(ref, secrets)
