"""The files through which the job script, the nodes and the launcher talk. The rules of `..messages` hold here too."""

import json
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class JobSettings:
    """settings.json: what the nodes need to know of the spec."""

    env: dict[str, str]
    setup: list[str]
    requirements: dict[str, list[str]]
    """The lines to install ("txt") and the constraints."""
    venv_setup: list[str]
    monitoring: bool
    interface: str | None
    temp_folder: str
    ssh: str | None
    job: dict[str, Any] | None = None
    """The spec's, as it is written."""


@dataclass(frozen=True)
class JobSoftware:
    """The part of the settings that a running job with a venv can take a change of."""

    env: dict[str, str]
    requirements: dict[str, list[str]]

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)


@dataclass(frozen=True)
class NodeReport:
    """node-RANK: what each node says of itself before Ray starts."""

    name: str
    ip: str
    ray: str
    python: str
    ports: dict[str, str]
    """The head's, by the variable that holds each."""


@dataclass(frozen=True)
class JobReady:
    """ready: written by the head once every node has joined."""

    head_node: str
    head_address: str
    ports: dict[str, int]
    storage_url: str | None = None
    protocol: int = 1
