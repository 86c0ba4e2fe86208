"""The two things that every key of the spec declares: what changing it does, and which targets take it.

    disk_gb: Annotated[Count, OnChange.NODES, CLOUDS] = 100

The digests that decide an update, the refusal of a key on another target and the tables in the docs come from these.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any

from pydantic import BaseModel

from rayform.spec.findings import Finding, Key


class OnChange(Enum):
    LIVE = auto()
    """No node is replaced. The code that reads the key must bring the change to running nodes."""
    ENVIRONMENT = auto()
    """Nodes build a new environment beside the old one, and new jobs get it."""
    RESTART = auto()
    """Ray restarts on the same machines: in a group, on that group's; elsewhere and for the head, on all."""
    RESTART_IF_REMOVED = auto()
    """A list. Adding to it is like ENVIRONMENT, and any other change like RESTART."""
    NODES_IF_REMOVED = auto()
    """A list. Adding to it is like ENVIRONMENT, and any other change like NODES."""
    NODES = auto()
    """In a group, that group's nodes are replaced. Elsewhere all nodes are, or the Slurm job."""
    HEAD = auto()
    """The head is replaced, and with it every worker."""
    WORKERS = auto()
    """Every worker is replaced, and the head stays."""
    NODES_ON_NEWEST_IMAGE = auto()
    """The nodes whose machine image is looked up, and not named exactly, are replaced."""
    CLUSTER = auto()
    """The cluster is removed, and a new one is made."""
    PER_KEY = auto()
    """A section, whose own keys say."""


SOFTWARE = frozenset({OnChange.ENVIRONMENT, OnChange.RESTART, OnChange.RESTART_IF_REMOVED, OnChange.NODES_IF_REMOVED})


@dataclass(frozen=True)
class Targets:
    names: tuple[str, ...]
    fixes: tuple[tuple[str, str], ...] = ()

    def __or__(self, other: "Targets") -> "Targets":
        return Targets(self.names + other.names)

    def elsewhere(self, **fixes: str) -> "Targets":
        """Adds what to do instead, for targets that do not take the key."""
        return Targets(self.names, tuple(fixes.items()))


AWS, GCP, SLURM, LOCAL = Targets(("aws",)), Targets(("gcp",)), Targets(("slurm",)), Targets(("local",))
CLOUDS = AWS | GCP
AUTOSCALED = CLOUDS | LOCAL
"""The targets on which Ray's launcher and autoscaler start the nodes."""
ALL = CLOUDS | SLURM | LOCAL


@dataclass(frozen=True)
class Declaration:
    on_change: OnChange
    targets: Targets


@cache
def declaration(model: type[BaseModel], name: str) -> Declaration:
    metadata = model.model_fields[name].metadata
    on_change = [each for each in metadata if isinstance(each, OnChange)]
    targets = [each for each in metadata if isinstance(each, Targets)]
    if len(on_change) != 1 or len(targets) != 1:
        raise TypeError(f"{model.__name__}.{name} must declare one OnChange and one Targets")
    return Declaration(on_change[0], targets[0])


def check_target_takes(model: BaseModel, target: str, above: Key = ()) -> Iterator[Finding]:
    """Finds the keys that are set, and that this target would ignore."""
    for name, value in model:
        if not _is_set(model, name):
            continue
        targets = declaration(type(model), name).targets
        if target not in targets.names:
            fix = dict(targets.fixes).get(target, "remove it")
            yield Finding((*above, name), f"has no effect on the {target} target", fix)
            continue
        inner: Mapping[Key, Any] = (
            {(each,): item for each, item in value.items()} if isinstance(value, dict) else {(): value}
        )
        for key, item in inner.items():
            if isinstance(item, BaseModel):
                yield from check_target_takes(item, target, (*above, name, *key))


def _is_set(model: BaseModel, name: str) -> bool:
    """An empty or false value asks for nothing, and neither does a section that holds only such values."""
    value = getattr(model, name)
    if isinstance(value, BaseModel) and type(model).model_fields[name].default is not None:
        return any(_is_set(value, inner) for inner in value.model_fields_set)
    return name in model.model_fields_set and bool(value)
