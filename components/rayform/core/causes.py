"""Names what makes an update replace nodes. A fingerprint shows that it does, but not why."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

from pydantic import BaseModel

from rayform.core.fingerprint import Values, without_implied_defaults
from rayform.core.names import digest
from rayform.core.plan import Contents
from rayform.spec import ClusterSpec
from rayform.spec.declarations import OnChange, declaration

Settings: TypeAlias = dict[str, str]
"""A digest of each thing whose change replaces nodes, under the words that name it to the user."""

CLUSTER = "the cluster's name"
HOME = "the cluster's place"
_GROUP = "group"


def settings_of(
    spec: ClusterSpec, values: Values, contents: Contents, ray_version: str, secrets: Mapping[str, str]
) -> Settings:
    """The result is secret, as the digest of a weak password gives it away."""
    return {
        **dict(_keys(spec, without_implied_defaults(spec, values), "")),
        **{f"the file {path}": each for path, each in contents.requirements.items()},
        **{f"the value of the secret {name}": digest(value) for name, value in secrets.items()},
        "the project's version of Ray": ray_version if spec.slurm is None else "",
    }


def causes(old: Settings, new: Settings) -> list[str]:
    """A group that comes or goes stands for all of its keys, and one that comes replaces nothing."""
    added = [key for key in new.keys() - old.keys() if new[key] == _GROUP]
    removed = [key for key in old.keys() - new.keys() if old[key] == _GROUP]
    inside = tuple(f"{group}." for group in added + removed)
    changed = sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
    named = [key for key in changed if key not in (CLUSTER, HOME, *added) and not key.startswith(inside)]
    is_renamed = CLUSTER in changed and "name" not in named
    return named + ["the name of the stack, the project or the component"] * is_renamed


def _keys(model: BaseModel, values: Values, above: str) -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        on_change, section = declaration(type(model), name).on_change, getattr(model, name)
        if on_change is OnChange.PER_KEY and isinstance(section, BaseModel):
            yield from _keys(section, value, f"{above}{name}.")
        elif on_change is OnChange.PER_KEY:
            for group, own in value.items():
                yield f"{above}{name}.{group}", _GROUP
                yield from _keys(section[group], own, f"{above}{name}.{group}.")
        elif on_change is not OnChange.LIVE:
            yield above + name, digest(value)
