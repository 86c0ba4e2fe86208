"""The Slurm target."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from rayform.core.cost import Allocation
from rayform.slurm import config

if TYPE_CHECKING:
    import pulumi

    from rayform.client.cluster import Cluster
    from rayform.client.state import SavedCluster
    from rayform.infra.context import Context, Deployment
    from rayform.launch.request import ProviderSettings
    from rayform.spec import ClusterSpec, Finding


class SlurmTarget:
    check = staticmethod(config.check)
    render = staticmethod(config.render)

    def check_live(self, spec: ClusterSpec, parent: pulumi.Resource) -> Iterable[Finding]:
        return config.check(spec)

    def deploy(self, context: Context) -> Deployment:
        from rayform.slurm.deploy import deploy

        return deploy(context)

    def provider_config(self, section: Mapping[str, object]) -> dict[str, object]:
        return {}

    def doctor(self, spec: ClusterSpec, cluster: str, provider: ProviderSettings) -> Iterable[Finding]:
        from rayform.core.doctor import of_tools
        from rayform.core.tools import SSH_TOOLS

        on_login_node = {"sbatch": "run this on the login node, or set slurm.ssh"}
        return of_tools({"ssh": SSH_TOOLS["ssh"]} if config.settings(spec).ssh else on_login_node)

    def cost(self, spec: ClusterSpec, provider: ProviderSettings) -> Allocation:
        slurm = config.settings(spec)
        gpus = int(slurm.gpus.rpartition(":")[2]) if slurm.gpus else None
        hours = slurm.nodes * slurm.time / 3600
        return Allocation(hours, None if gpus is None else hours * gpus)

    def connect(self, saved: SavedCluster) -> Cluster:
        from rayform.slurm.cluster import SlurmCluster
        from rayform.slurm.launch import Job

        return SlurmCluster(Job.model_validate_json(saved.request))
