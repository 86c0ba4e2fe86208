"""Digests a spec, by what each of its keys declares that a change does.

Running heads hold these digests, so an unchanged spec must give the same ones in every release. Keys at their default
are left out for that reason. The keys of format 1 keep their positions, and later keys are appended only if set.
"""

import hashlib
from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

from pydantic import BaseModel

from rayform.core.names import digest, group_id, group_ids
from rayform.core.plan import Contents
from rayform.core.versions import DEFAULT_PYTHON
from rayform.node.messages import Fingerprint
from rayform.node.software.recipe import GroupDigests
from rayform.spec import HEAD, ClusterSpec
from rayform.spec.declarations import SOFTWARE, OnChange, declaration
from rayform.spec.software import read_at_rays_start

Values: TypeAlias = dict[str, Any]
"""Part of a spec as plain data."""


def non_default_values(value: Any) -> Any:
    """Turns a model into plain data, without the keys that are at their default. Pulumi Outputs are kept."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        own = {name: non_default_values(item) for name, item in value if name in fields}
        return {name: item for name, item in own.items() if item != non_default_values(fields[name].default)}
    if isinstance(value, Mapping):
        return {key: non_default_values(item) for key, item in value.items()}
    return [non_default_values(item) for item in value] if isinstance(value, tuple | list) else value


def without_implied_defaults(spec: ClusterSpec, values: Values) -> Values:
    """Also leaves out the keys whose default depends on other keys, where they say what is so anyway."""
    kept = dict(values)
    if spec.monitoring is (spec.slurm is not None):
        del kept["monitoring"]
    # With a container, the key only says what the image has.
    if spec.software.python and (spec.software.python == DEFAULT_PYTHON or spec.software_of(HEAD).image):
        kept["software"] = {key: value for key, value in values["software"].items() if key != "python"}
    return {key: value for key, value in kept.items() if key != "software" or value}


def select(model: BaseModel, values: Values, wanted: Collection[OnChange]) -> Values:
    """Keeps those of the model's `values` whose keys declare one of the wanted effects."""
    selected = {}
    for name, value in values.items():
        on_change, section = declaration(type(model), name).on_change, getattr(model, name)
        if on_change in wanted:
            selected[name] = value
        elif (
            on_change is OnChange.PER_KEY
            and isinstance(section, BaseModel)
            and (inner := select(section, value, wanted))
        ):
            selected[name] = inner
    return selected


def fingerprint(spec: ClusterSpec, values: Values, contents: Contents, secrets: Mapping[str, str]) -> Fingerprint:
    """Digests the spec. `values` is `non_default_values(spec)` with its Outputs resolved."""
    digester = _Digester(spec, without_implied_defaults(spec, values))
    home = digester.home()
    # Slow on purpose: the digest is public, and a secret may be a weak password.
    hidden = {
        key: hashlib.scrypt(text.encode(), salt=home.encode(), n=2**14, r=8, p=1).hex() for key, text in secrets.items()
    }
    literal, plain = (
        {group_id(name): each.group_in_format_1(name, contents, hidden) for name in spec.groups}
        for each in (_Digester(spec, values), digester)
    )
    return Fingerprint(
        home=home,
        everything=digest([values, dict(contents.files)], 8),
        groups={id_: digester.machines(name) for name, id_ in group_ids(spec.groups).items()},
        software={name: _software(spec, name, contents, hidden) for name in spec.groups},
        format_1=[literal] if literal == plain else [literal, plain],
    )


def _software(spec: ClusterSpec, group: str, contents: Contents, secrets: Mapping[str, str]) -> GroupDigests:
    """Ray's version is not among these, as a spec that names none leaves a running cluster with the one it has."""
    own, shared = spec.software_of(group), spec.software
    container = digest([own.image, own.run_options]) if own.image else ""
    runtime = digest([container or contents.versions.python, read_at_rays_start({**own.env, **secrets})])
    files = [contents.requirements[path] for path in own.requirements]
    for_all = [shared.index, non_default_values(shared.project), dict(contents.sources), secrets]
    return GroupDigests(
        environment=digest([runtime, non_default_values(own), files, *for_all]),
        runtime=runtime,
        container=container,
        apt=list(own.apt),
        setup=list(map(digest, own.setup)),
        host_setup=list(map(digest, own.host_setup)),
        mounts=sorted(digest([path, each.kind, each.source, each.is_writable]) for path, each in spec.mounts.items()),
    )


class _Digester:
    def __init__(self, spec: ClusterSpec, values: Values) -> None:
        self._spec, self._values, self._slots = spec, values, spec.settings.DIGEST_SLOTS

    def home(self) -> str:
        """Covers what makes this a different cluster."""
        top, section = self._outside_groups(OnChange.CLUSTER)
        location = [_unordered(section.pop(key, None)) if key else None for key in self._slots.location]
        network = {key: _unordered(value) for key, value in section.pop("network", {}).items()}
        return digest([top.pop("name"), self._spec.target, location, network, *_later_keys(top, section)], 8)

    def machines(self, name: str) -> str:
        """Covers what only a new node can change, which includes whether there is a container."""
        return self._group(name, (), [bool(self._spec.software_of(name).image)], "", {})

    def group_in_format_1(self, name: str, contents: Contents, secrets: Mapping[str, str]) -> str:
        files = [contents.requirements[path] for path in self._spec.software_of(name).requirements]
        return self._group(name, SOFTWARE, files, contents.versions.ray, secrets)

    def _group(
        self, name: str, also: Collection[OnChange], more: list[Any], ray_version: str, secrets: Mapping[str, str]
    ) -> str:
        group = self._values.get(HEAD, {}) if name == HEAD else self._values["workers"][name]
        own = select(
            self._spec.groups[name], group, {*also, *set(OnChange) - SOFTWARE - {OnChange.LIVE, OnChange.PER_KEY}}
        )

        top, section = self._outside_groups(OnChange.NODES, *also)
        software = top.pop("software", {})
        shared = [software, secrets, section.pop("ssh_user", None), ray_version]
        later = _later_keys(top, section)

        top, section = self._outside_groups(OnChange.HEAD if name == HEAD else OnChange.WORKERS)
        own |= {"monitoring": True} if top.pop("monitoring", None) else {}
        named, role = section.pop("identity", {}), HEAD if name == HEAD else "worker"
        identity = [named.pop(f"{role}_{key}", None) if key else None for key in self._slots.identity]
        later += _later_keys(top, section, named)

        revision = None
        if not self._spec.settings.has_fixed_image(group):
            top, section = self._outside_groups(OnChange.NODES_ON_NEWEST_IMAGE)
            revision = section.pop("image_revision", None)
            later += _later_keys(top, section)

        return digest([shared, own, identity, revision, more, *later], 7)

    def _outside_groups(self, *effects: OnChange) -> tuple[Values, Values]:
        """The keys with these effects at the top level, and those in the target's section."""
        ungrouped = {key: value for key, value in self._values.items() if key not in (HEAD, "workers")}
        top = select(self._spec, ungrouped, effects)
        return top, top.pop(self._spec.target, {})


def _later_keys(*left_over: Values) -> list[tuple[Values, ...]]:
    return [left_over] if any(left_over) else []


def _unordered(value: Any) -> Any:
    return sorted(value) if isinstance(value, list) else value
