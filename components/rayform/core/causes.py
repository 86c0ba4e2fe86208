"""Names what makes an update replace nodes or restart Ray. A fingerprint shows that it does, but not why."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from pydantic import BaseModel

from rayform.core.fingerprint import Values, without_implied_defaults
from rayform.core.names import digest
from rayform.core.plan import Contents
from rayform.node.software.recipe import only_adds
from rayform.spec import HEAD, ClusterSpec
from rayform.spec.declarations import OnChange, declaration
from rayform.spec.software import read_at_rays_start


class Setting(BaseModel):
    digests: list[str]
    may_grow: bool = False
    """Whether adding to it does no harm."""
    only_restarts: bool = False


Settings: TypeAlias = dict[str, Setting]
"""Each thing whose change can replace nodes or restart Ray, under the words that name it to the user."""

CLUSTER = "the cluster's name"
HOME = "the cluster's place"
_GROUP = Setting(digests=["group"])


def settings_of(spec: ClusterSpec, values: Values, contents: Contents, secrets: Mapping[str, str]) -> Settings:
    """The result is secret, as the digest of a weak password gives it away."""
    settings = dict(_Keys(spec).of(spec, without_implied_defaults(spec, values), ""))
    if spec.slurm:
        files = {} if spec.slurm.venv else contents.requirements
        return settings | {f"the file {path}": Setting(digests=[each]) for path, each in files.items()}
    restarting = {f"the value of the secret {name}": value for name, value in read_at_rays_start(secrets).items()}
    restarting |= {"the version of Ray": contents.versions.rays, "the version of Python": contents.versions.python}
    containers = {"the use of containers": Setting(digests=[])} if spec.software_of(HEAD).image else {}
    return (
        settings
        | containers
        | {key: Setting(digests=[digest(each)], only_restarts=True) for key, each in restarting.items()}
    )


def causes(old: Settings, new: Settings) -> tuple[list[str], list[str]]:
    """Returns what replaces nodes, and what restarts Ray.

    A group that comes or goes stands for all of its keys, and one that comes replaces nothing.
    """
    added = [key for key in new.keys() - old.keys() if new[key] == _GROUP]
    removed = [key for key in old.keys() - new.keys() if old[key] == _GROUP]
    inside = tuple(f"{group}." for group in added + removed)
    changed = sorted(key for key in old.keys() | new.keys() if _does_harm(old.get(key), new.get(key)))
    named = [key for key in changed if key not in (CLUSTER, HOME, *added) and not key.startswith(inside)]
    is_renamed = CLUSTER in changed and "name" not in named
    restarting = [key for key in named if (old | new)[key].only_restarts]
    replacing = [key for key in named if key not in restarting]
    return replacing + ["the name of the stack, the project or the component"] * is_renamed, restarting


def _does_harm(old: Setting | None, new: Setting | None) -> bool:
    if new and new.may_grow:
        return not only_adds(old.digests if old else [], new.digests)
    return (old and old.digests) != (new and new.digests)


class _Keys:
    def __init__(self, spec: ClusterSpec) -> None:
        self._is_a_job, self._has_containers = spec.slurm is not None, bool(spec.software_of(HEAD).image)
        self._has_environments = not spec.slurm or spec.slurm.venv is not None

    def of(self, model: BaseModel, values: Values, above: str) -> Iterator[tuple[str, Setting]]:
        for name, value in values.items():
            on_change, section = declaration(type(model), name).on_change, getattr(model, name)
            if on_change is OnChange.PER_KEY and isinstance(section, BaseModel):
                yield from self.of(section, value, f"{above}{name}.")
            elif on_change is OnChange.PER_KEY:
                for group, own in value.items():
                    yield f"{above}{name}.{group}", _GROUP
                    yield from self.of(section[group], own, f"{above}{name}.{group}.")
            elif setting := self._setting(name, on_change, value):
                yield above + name, setting

    def _setting(self, name: str, on_change: OnChange, value: Any) -> Setting | None:
        if on_change is OnChange.ENVIRONMENT and self._has_environments:
            value = read_at_rays_start(value) if name == "env" else None
            return Setting(digests=[digest(value)], only_restarts=not self._is_a_job) if value else None
        # The versions have other sources too, so `settings_of` adds them.
        if on_change is OnChange.LIVE or name in ("ray", "python"):
            return None
        if on_change is OnChange.RESTART_IF_REMOVED:
            items = value.items() if isinstance(value, dict) else value
            return Setting(digests=sorted(set(map(digest, items))), may_grow=True, only_restarts=True)
        if on_change is OnChange.NODES_IF_REMOVED and not self._is_a_job:
            only_restarts = name == "setup" and self._has_containers
            return Setting(digests=list(map(digest, value)), may_grow=True, only_restarts=only_restarts)
        return Setting(digests=[digest(value)], only_restarts=on_change is OnChange.RESTART)
