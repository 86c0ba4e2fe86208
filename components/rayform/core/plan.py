"""What a target contributes to the Ray config."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from pydantic import BaseModel

from rayform.core.machines import Machine
from rayform.core.names import digest, workspace_path
from rayform.core.versions import DEFAULT_PYTHON, Versions, launcher_ray_version
from rayform.node.messages import SoftwareToSend
from rayform.node.prices import Billables
from rayform.node.software.recipe import UvProject
from rayform.spec.mounts import NEW, Mount

RayConfig: TypeAlias = dict[str, Any]
"""Ray's own cluster config, or a part of it."""


@dataclass(frozen=True)
class NodeType:
    name: str
    group: str
    machine: Machine | None
    """None where nodes share the launcher's machine and its Python, so that nothing is installed."""
    node_config: RayConfig
    is_spot: bool = False
    efa_interfaces: int = 0
    """How many of the machine's it is launched with."""


@dataclass(frozen=True)
class NodeMount:
    """The words that mounts.sh takes for one mount."""

    path: str
    client: str
    source: str
    access: str

    @classmethod
    def all_of(cls, mounts: Mapping[str, Mount], addresses: Mapping[str, str]) -> list["NodeMount"]:
        """`addresses` are those of the file systems that the spec names in another way, by path."""
        return [
            cls(
                path,
                mount.source[:2] if mount.bucket else {"fsx": "lustre", "efs": "efs"}.get(mount.kind, "nfs"),
                addresses.get(path, mount.source),
                "ro" if not mount.is_writable else "new" if mount.efs == NEW else "rw",
            )
            for path, mount in sorted(mounts.items())
        ]


@dataclass(frozen=True)
class TargetConfig:
    provider: RayConfig
    auth: RayConfig
    node_types: Sequence[NodeType]
    autoscaler_packages: Sequence[str] = ()
    """What Ray's node provider imports on the head."""
    tags: Mapping[str, str] = field(default_factory=dict)
    """The user's, which an update also puts on running nodes."""
    scratch_model: str = ""
    """A pattern for the model of the machines' local disks."""
    credential_helper: Callable[[str], Sequence[str]] = lambda image: ()
    """For an image in the cloud's own registry: the name of Docker's helper, and its apt package unless we ship it."""
    storage_url: str | None = None
    """The value of $RAYFORM_STORAGE. A leading ~ is the launcher's home folder."""
    records_url: str | None = None
    """A place of rayform's own that outlasts the head, if the cluster keeps records."""
    billables: Billables = field(default_factory=Billables)
    mounts: Sequence[NodeMount] = ()
    head_setup: Sequence[str] = ()
    """Commands of the target's own, which follow the others."""
    head_options: str = "--port=6379"
    worker_options: str = "--address=$RAY_HEAD_IP:6379"


@dataclass(frozen=True)
class Contents:
    """What is read from the project's files. With their digests, an edit is a change to the config."""

    files: Mapping[str, str] = field(default_factory=dict)
    """By place on the node."""
    requirement_lines: Mapping[str, Mapping[str, list[str]]] = field(default_factory=dict)
    """By path in the project: the lines to install ("txt") and the constraints."""
    sources: Mapping[str, str] = field(default_factory=dict)
    """The folders that are installed, by path in the project."""
    project: UvProject | None = None
    versions: Versions = field(default_factory=lambda: Versions(launcher_ray_version(), "", DEFAULT_PYTHON))

    @cached_property
    def requirements(self) -> dict[str, str]:
        return {path: digest(lines) for path, lines in self.requirement_lines.items()}


class Proof(BaseModel):
    """What to check of a spec before the nodes that it replaces are removed."""

    commands: list[str]
    """To try on the running head."""
    software: SoftwareToSend
    images: dict[str, bool]
    """With whether each is in the cloud's own registry."""
    quotas: dict[str, int]
    """What the head and the minimum workers need."""


def ssh_auth(cluster: str, user: str, proxy_command: str | None) -> RayConfig:
    proxy = {"ssh_proxy_command": proxy_command, "ssh_proxy_use_node_id": True} if proxy_command else {}
    return {"ssh_user": user, "ssh_private_key": f"{workspace_path(cluster)}/ssh_key", **proxy}
