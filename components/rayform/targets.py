"""What a target is, and the table of them. Only entry points ask it; everything below is handed what it needs.

A target's methods import its SDKs when they run, as those take seconds to load.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from rayform.aws.target import AwsTarget
from rayform.gcp.target import GcpTarget
from rayform.local.target import LocalTarget
from rayform.slurm.target import SlurmTarget

if TYPE_CHECKING:
    import pulumi

    from rayform.client.cluster import Cluster
    from rayform.client.state import SavedCluster
    from rayform.core.cost import Allocation, Estimate
    from rayform.core.plan import Contents
    from rayform.infra.context import Context, Deployment
    from rayform.launch.fleet import Fleet
    from rayform.launch.request import ClusterRef, ProviderSettings, Secrets
    from rayform.spec import ClusterSpec, Finding


class Target(Protocol):
    def check(self, spec: ClusterSpec) -> Iterable[Finding]:
        """Finds the mistakes that show with no network."""

    def check_live(self, spec: ClusterSpec, parent: pulumi.Resource) -> Iterable[Finding]:
        """Finds those and the rest, by asking the cloud through the parent's Pulumi provider."""

    def render(self, spec: ClusterSpec, cluster: str, contents: Contents) -> str:
        """Returns the Ray config or batch script, with made-up ids."""

    def deploy(self, context: Context) -> Deployment:
        """Makes the cluster's Pulumi resources."""

    def provider_config(self, section: Mapping[str, object]) -> dict[str, object]:
        """Returns the stack config that the Pulumi provider needs, for the target's section of a new spec."""

    def doctor(self, spec: ClusterSpec, cluster: str, provider: ProviderSettings) -> Iterable[Finding]:
        """Checks this machine's tools and credentials, and the account's quotas."""

    def cost(self, spec: ClusterSpec, provider: ProviderSettings) -> Estimate | Allocation:
        """Looks the prices up. One that cannot be had is unknown, and no error."""

    def connect(self, saved: SavedCluster) -> Cluster:
        """Opens the way to the cluster, which need not be running."""


@runtime_checkable
class AutoscaledTarget(Target, Protocol):
    """A target on which Ray's launcher and autoscaler start the nodes."""

    def fleet(self, ref: ClusterRef, secrets: Secrets) -> Fleet:
        """Signs in, and returns the cluster's nodes."""


_AUTOSCALED: dict[str, AutoscaledTarget] = {"aws": AwsTarget(), "gcp": GcpTarget(), "local": LocalTarget()}
TARGETS: dict[str, Target] = {**_AUTOSCALED, "slurm": SlurmTarget()}
"""By the name of each one's section in the spec, which is also in users' state."""


def target_named(name: str) -> Target:
    return TARGETS[name]


def open_fleet(ref: ClusterRef, secrets: Secrets) -> Fleet:
    return _AUTOSCALED[ref.target].fleet(ref, secrets)


def check_offline(spec: ClusterSpec) -> Iterable[Finding]:
    return TARGETS[spec.target].check(spec)
