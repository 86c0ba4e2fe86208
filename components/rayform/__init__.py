"""Ray clusters on plain VMs, as Pulumi code."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rayform.cluster import RayCluster

__all__ = ["RayCluster"]


def __getattr__(name: str) -> Any:
    # Imported on demand, so that the CLI and the launcher start without Pulumi.
    if name == "RayCluster":
        from rayform.cluster import RayCluster

        return RayCluster
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
