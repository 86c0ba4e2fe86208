"""What the spec asks of the nodes' software, and what the head makes of that."""

from __future__ import annotations

import hashlib
import json
import platform
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Optional

from .. import atomic


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def only_adds(old: list[str], new: list[str]) -> bool:
    """Whether all of `old` is still there, in the same order."""
    rest = iter(new)
    return all(each in rest for each in old)


@dataclass
class GroupDigests:
    """Enough of a group's software to say what a change does. It holds no secret."""

    environment: str
    """Of all of it."""
    runtime: str
    """Of what Ray's own processes start with."""
    container: str
    """Empty if there is none."""
    apt: list[str]
    setup: list[str]
    host_setup: list[str]
    mounts: list[str] = field(default_factory=list)


@dataclass
class Applied:
    """What a cluster's nodes have."""

    ray: str
    groups: dict[str, GroupDigests]
    can_switch: bool
    """False while Ray runs as a release without environments started it."""


@dataclass
class Part:
    """The software for all nodes, or what one group adds."""

    variables: dict[str, str] = field(default_factory=dict)
    requirements: list[str] = field(default_factory=list)
    """Lines of a requirements file. A path is that of a folder among the sources."""
    constraints: list[str] = field(default_factory=list)
    apt: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    host_setup: list[str] = field(default_factory=list)


@dataclass
class GroupPart(Part):
    architectures: list[str] = field(default_factory=list)
    """Those of the group's machines. Empty on the launcher's own machine, where nodes build on its Python."""
    image: str = ""


@dataclass
class UvProject:
    source: str
    options: list[str]
    """Those of `uv sync` that choose extras and dependency groups."""
    is_locked: bool
    elsewhere: list[str]
    """The packages that it takes from places of their own."""


@dataclass
class Recipe:
    ray: str
    python: str
    """Empty if it is whatever the image or the launcher has."""
    shared: Part
    groups: dict[str, GroupPart]
    project: Optional[UvProject] = None
    sources: list[str] = field(default_factory=list)
    """The digests of the project's folders that are installed."""
    digests: dict[str, GroupDigests] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)

    def of(self, group: str) -> GroupPart:
        """Adds up what the group's nodes get."""
        own, shared = self.groups[group], self.shared
        lists: dict[str, Any] = {
            key: value + getattr(own, key) for key, value in vars(shared).items() if isinstance(value, list)
        }
        return GroupPart(**{**vars(own), **lists, "variables": {**shared.variables, **own.variables}})

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Recipe:
        nested = {
            "shared": Part(**data["shared"]),
            "groups": {name: GroupPart(**each) for name, each in data["groups"].items()},
            "project": data["project"] and UvProject(**data["project"]),
            "digests": {name: GroupDigests(**each) for name, each in data["digests"].items()},
        }
        return cls(**{**data, **nested})


@dataclass
class Environment:
    """A recipe with exact versions, which the head chooses once for all nodes."""

    recipe: Recipe
    python: str
    pins: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """By group, and then by architecture."""
    project_pins: list[str] = field(default_factory=list)
    uv_lock: str = ""
    """The lock that the head made, for a project without one."""

    def pins_here(self, group: str) -> list[str]:
        own = self.pins[group]
        return own.get(platform.machine(), next(iter(own.values())))


@dataclass
class Plan:
    """The environments that the cluster needs, oldest first. New jobs get the last. Every node has the head's copy."""

    environments: dict[str, Environment]
    can_switch: bool

    @property
    def current(self) -> str:
        return list(self.environments)[-1]

    @property
    def recipe(self) -> Recipe:
        return self.environments[self.current].recipe

    @classmethod
    def read(cls, path: Path) -> Plan:
        data = json.loads(path.read_text())
        environments = {
            number: Environment(**{**each, "recipe": Recipe.from_data(each["recipe"])})
            for number, each in data["environments"].items()
        }
        return cls(environments, data["can_switch"])

    def write(self, path: Path) -> None:
        atomic.write_text(path, json.dumps(asdict(self)))
