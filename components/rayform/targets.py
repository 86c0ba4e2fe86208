"""Finds a target's parts by its name, importing that target's SDKs only.

A target is a folder with three modules: `config` (pure), `deploy` (Pulumi) and `fleet` (its nodes).
Slurm, where Ray's launcher plays no part, has a `launch` of its own in place of `fleet`.
"""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, cast

if TYPE_CHECKING:
    import pulumi

    from rayform.deployment import Context, Deployment
    from rayform.launch.fleet import Fleet
    from rayform.launch.request import Request, Secrets
    from rayform.migrate.findings import Finding
    from rayform.migrate.ledger import Ledger
    from rayform.migrate.ray_file import NodeType, RayFile
    from rayform.render.model import Contents, Machine
    from rayform.spec import ClusterSpec, Problem
    from rayform.storage import StorageRequest, Store


class ConfigModule(Protocol):
    def check(self, spec: "ClusterSpec") -> Iterable["Problem"]:
        """The mistakes that show with no network."""

    def render(self, spec: "ClusterSpec", cluster: str, contents: "Contents") -> str:
        """What the target launches from, with made-up ids."""


class DeployModule(Protocol):
    def check(self, spec: "ClusterSpec", parent: "pulumi.Resource") -> Iterable["Problem"]:
        """Every mistake, with the cloud's help."""

    def deploy(self, context: "Context") -> "Deployment": ...


class RayFileModule(Protocol):
    def findings(self, file: "RayFile") -> Iterable["Finding"]: ...

    def section(self, file: "RayFile", ledger: "Ledger") -> dict[str, Any]:
        """The target's section of the imported spec."""

    def group(self, node_type: "NodeType", ledger: "Ledger") -> tuple[dict[str, Any], "Machine | None"]:
        """A node type's machine, disks and market as a group's keys, and the machine if it is known."""


def ray_file_module(provider: str) -> RayFileModule | None:
    """For the clouds whose hand-written Ray files we can read."""
    return cast(RayFileModule, import_module(f"rayform.{provider}.ray_file")) if provider in ("aws", "gcp") else None


def config_module(target: str) -> ConfigModule:
    return cast(ConfigModule, import_module(f"rayform.{target}.config"))


def deploy_module(target: str) -> DeployModule:
    return cast(DeployModule, import_module(f"rayform.{target}.deploy"))


def open_fleet(request: "Request", secrets: "Secrets") -> "Fleet":
    return cast("Fleet", import_module(f"rayform.{request.target}.fleet").open_fleet(request, secrets))


def open_store(request: "StorageRequest", credentials: dict[str, Any]) -> "Store":
    return cast("Store", import_module(f"rayform.{request.target}.storage").open_store(request, credentials))


def check_offline(spec: "ClusterSpec") -> Iterable["Problem"]:
    return config_module(spec.target).check(spec)
