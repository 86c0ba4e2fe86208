"""What a change to a spec does to a running cluster."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from pydantic import BaseModel

from rayform.render.model import Contents
from rayform.render.names import digest
from rayform.spec import HEAD

# Keys of the target's section that say where the cluster is.
_HOME_KEYS = ("region", "project", "zone", "zones")
_NETWORK_KEYS = ("cidr", "private", "subnet", "subnets")
_LIVE_GROUP_KEYS = ("min", "max", "allow_spot")
_GROUPS_PER_TAG = 5
"""A label's value holds 63 characters."""


class Effect(Enum):
    NONE = "nothing changes"
    LIVE = "applied live; running jobs are not touched"
    GROUPS = "some worker nodes are replaced; the head and the other groups keep running"
    REBUILD = "the cluster is rebuilt; every node is replaced"
    REPLACE = "the old cluster is removed, and then a new one is made"


class Fingerprint(BaseModel):
    """Digests of the spec, not of what we render from it, so that a new release of rayform replaces no node."""

    home: str
    everything: str
    groups: dict[str, str]
    """By `group_id`."""

    def to_tags(self) -> dict[str, str]:
        """The head keeps these, so that a preview can compare with no access to it."""
        entries = [group + settings for group, settings in self.groups.items()]
        values = ["".join(entries[at : at + _GROUPS_PER_TAG]) for at in range(0, len(entries), _GROUPS_PER_TAG)]
        tags = {f"rayform-groups-{index}": value for index, value in enumerate(values)}
        return tags | {"rayform-spec": f"{self.home}-{self.everything}-{len(values)}"}

    @classmethod
    def from_tags(cls, tags: Mapping[str, str]) -> "Fingerprint | None":
        if "rayform-spec" not in tags:
            return None
        home, everything, count = tags["rayform-spec"].split("-")
        text = "".join(tags[f"rayform-groups-{index}"] for index in range(int(count)))
        groups = {text[at : at + 5]: text[at + 5 : at + 12] for at in range(0, len(text), 12)}
        return cls(home=home, everything=everything, groups=groups)


@dataclass(frozen=True)
class Change:
    effect: Effect
    stale: frozenset[str] = frozenset()
    """The ids of the groups that changed or were removed."""

    def ends_nodes_of(self, group: str) -> bool:
        return self.effect in (Effect.REBUILD, Effect.REPLACE) or group_id(group) in self.stale


def group_id(name: str) -> str:
    return digest(name, 5)


def classify(old: Fingerprint, new: Fingerprint) -> Change:
    if old.home != new.home:
        return Change(Effect.REPLACE)
    stale = frozenset(group for group, settings in old.groups.items() if new.groups.get(group) != settings)
    if group_id(HEAD) in stale:
        return Change(Effect.REBUILD)
    if stale:
        return Change(Effect.GROUPS, stale)
    return Change(Effect.NONE if old == new else Effect.LIVE)


def written(value: Any) -> Any:
    """A model as plain data, with Outputs kept. Defaults are left out, so that a new key changes no digest."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        own = {name: written(item) for name, item in value if name in fields}
        return {name: item for name, item in own.items() if item != written(fields[name].default)}
    if isinstance(value, Mapping):
        return {key: written(item) for key, item in value.items()}
    return [written(item) for item in value] if isinstance(value, tuple | list) else value


def fingerprint(
    spec: Mapping[str, Any], target: str, contents: Contents, ray_version: str, secrets: Mapping[str, str]
) -> Fingerprint:
    """`spec` is `written(spec)` with its Outputs resolved."""
    section, software = spec[target], spec.get("software", {})
    network = {key: _unordered(value) for key, value in section.get("network", {}).items() if key in _NETWORK_KEYS}
    home = digest([spec["name"], target, [_unordered(section.get(key)) for key in _HOME_KEYS], network], 8)
    # Slow on purpose: the digest is public, and a secret may be a weak password.
    hidden = {
        key: hashlib.scrypt(text.encode(), salt=home.encode(), n=2**14, r=8, p=1).hex() for key, text in secrets.items()
    }
    shared = [software, hidden, section.get("ssh_user"), ray_version]
    # Ray's processes get $RAYFORM_STORAGE when they start. With no storage, the digest stays as it was in format 1.
    shared += [spec["storage"]] if "storage" in spec else []

    def settings(name: str, group: Mapping[str, Any]) -> str:
        role = HEAD if name == HEAD else "worker"
        identity = [section.get("identity", {}).get(f"{role}_{kind}") for kind in ("profile", "account")]
        own_image = group.get("ami") or group.get("vm_image")
        revision = None if own_image and "/family/" not in own_image else section.get("image_revision")
        paths = [*software.get("requirements", ()), *group.get("requirements", ())]
        own = {key: value for key, value in group.items() if key not in _LIVE_GROUP_KEYS}
        if name == HEAD and spec.get("monitoring"):
            own["monitoring"] = True
        return digest([shared, own, identity, revision, [contents.requirements[path] for path in paths]], 7)

    groups = {HEAD: spec.get(HEAD, {}), **dict(sorted(spec.get("workers", {}).items()))}
    return Fingerprint(
        home=home,
        everything=digest([spec, dict(contents.files)], 8),
        groups={group_id(name): settings(name, group) for name, group in groups.items()},
    )


def _unordered(value: Any) -> Any:
    return sorted(value) if isinstance(value, list) else value
