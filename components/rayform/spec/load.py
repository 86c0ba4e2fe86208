"""Turns a file or a mapping, plus a stack's overrides, into a spec or into all of its problems."""

import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from rayform.spec.cluster import MAX_GROUPS, ClusterSpec
from rayform.spec.credentials import FIX, holds_credential
from rayform.spec.findings import Finding, Key, SpecError, did_you_mean, finding_from
from rayform.spec.rays_keys import hint_for
from rayform.spec.storage import buckets_of_another_cloud
from rayform.spec.yaml_file import read_yaml

Check = Callable[[ClusterSpec], Iterable[Finding]]
Warn = Callable[[Finding], None]

SECRET_OVERRIDE = (
    "holds a secret, which would end up in clear in the state and in the Ray config; remove it with `pulumi config rm"
    " --path`, list its variable in software.secrets, and run `pulumi config set --secret rayform:NAME`"
)
_LONGEST_QUOTE = 12
_MESSAGES = {
    "model_type": "must be a mapping of keys to values",
    "dict_type": "must be a mapping of keys to values",
    "tuple_type": "must be a list",
    "string_type": "must be text",
    "int_type": "must be a whole number",
    "int_parsing": "must be a whole number, with no unit",
    "int_from_float": "must be a whole number",
    "float_parsing": "must be a number such as 1.5, with no unit",
    "too_long": f"has more than the limit of {MAX_GROUPS} groups",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
}


@dataclass(frozen=True)
class Document:
    """An unchecked spec that knows where each of its keys was written."""

    data: Any
    name: str = "spec"
    lines: Mapping[Key, int] = field(default_factory=dict)
    overrides: Mapping[str, Any] = field(default_factory=dict)
    overrides_name: str = "overrides"

    @classmethod
    def read(cls, path: Path) -> "Document":
        data, lines = read_yaml(path)
        return cls(data, str(path), lines)

    def overridden(self, overrides: Any, name: str) -> "Document":
        if not isinstance(overrides, Mapping):
            raise SpecError([Finding((), _MESSAGES["dict_type"], file=name)])
        return replace(self, overrides=overrides, overrides_name=name)

    def without_todos(self) -> "Document":
        """For the commands that only show something."""
        return replace(self, overrides={**self.overrides, "todo": None})

    def for_stack(self, stack: str | None) -> "Document":
        """Applies the overrides in the stack's file, which is in the current folder."""
        if not stack:
            return self
        path = Path(f"Pulumi.{stack}.yaml")
        value, _ = read_yaml(path)
        for key in ("config", "rayform:overrides"):
            value = value.get(key) if isinstance(value, dict) else None
        name = f"{path} (rayform:overrides)"
        if _holds_secret(value):
            raise SpecError([Finding((), SECRET_OVERRIDE, file=name)])
        return self.overridden(value or {}, name)

    def line(self, key: Key) -> int | None:
        """Finds the line of the key, or of the nearest one above it that is written."""
        return self.lines[written] if (written := self._nearest_written(key)) else None

    def error(self, findings: Iterable[Finding]) -> SpecError:
        return SpecError(map(self.locate, findings))

    def _nearest_written(self, key: Key) -> Key:
        return next((key[:size] for size in range(len(key), 0, -1) if key[:size] in self.lines), ())

    def locate(self, finding: Finding) -> Finding:
        """Adds the file and the line in which the finding's key was written, and takes out any credential."""
        if holds_credential(finding.message):
            finding = replace(finding, cause="holds a credential", fix=FIX, severity="error")
        key = finding.key
        written = self._nearest_written(key)
        value: Any = self.overrides
        for depth, part in enumerate(key, start=1):
            if part not in value:
                break
            value = value[part]
            if not isinstance(value, Mapping) or depth > len(written):
                return replace(finding, file=self.overrides_name)
        return replace(finding, file=self.name, line=self.lines[written] if written else None)


def load_spec(document: Document, check: Check = lambda _: (), warn: Warn = lambda _: None) -> ClusterSpec:
    """Validates the document. `check` adds what only the target can know."""
    if isinstance(document.data, ClusterSpec):
        spec, findings = document.data, list[Finding]()
    elif isinstance(document.data, Mapping):
        data = merge(_copy(document.data), document.overrides)
        of_another_cloud = list(buckets_of_another_cloud(data))  # The model keeps only their names.
        spec, findings = _validate_what_is_sound(data)
        findings += of_another_cloud
    else:
        raise document.error([Finding((), "is not a spec", "it must be a mapping with name, a target and workers")])
    found = [*spec.findings(), *(check(spec) if len(spec.targets) == 1 else ())]
    findings += [new for new in found if not any(_related(new.key, old.key) for old in findings)]
    for finding in dict.fromkeys(each for each in findings if each.severity == "warning"):
        warn(document.locate(finding))
    if errors := [each for each in findings if each.severity == "error"]:
        raise document.error(errors)
    return spec


def merge(base: Any, overrides: Any) -> Any:
    """Applies a JSON Merge Patch: mappings merge, null removes a key, and anything else replaces."""
    if not isinstance(overrides, Mapping):
        return _copy(overrides)
    merged = dict(base) if isinstance(base, Mapping) else {}
    for key, value in overrides.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge(merged.get(key), value)
    return merged


def _holds_secret(value: Any) -> bool:
    """Looks for a value that Pulumi has encrypted in a stack's file."""
    if isinstance(value, dict):
        return set(value) == {"secure"} or _holds_secret(list(value.values()))
    return isinstance(value, list) and any(map(_holds_secret, value))


def _copy(value: Any) -> Any:
    # Not deepcopy: a value may be a Pulumi Output.
    if isinstance(value, Mapping):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list | tuple) else value


def _validate_what_is_sound(data: dict[str, Any]) -> tuple[ClusterSpec, list[Finding]]:
    """Drops the keys that fail, so that the checks which need a whole spec still see the rest."""
    findings: list[Finding] = []
    while True:
        try:
            return ClusterSpec.model_validate(data), findings
        except ValidationError as error:
            found = [_finding(details) for details in error.errors()]
        findings = findings or found
        for finding in found:
            _drop(data, finding.key)
        data["name"] = data.get("name") or "unnamed"


def _drop(data: dict[Any, Any], key: Key) -> None:
    """Removes the deepest mapping entry on the way to `key`."""
    inner = data.get(key[0])
    if len(key) > 1 and isinstance(inner, dict) and key[1] in inner:
        _drop(inner, key[1:])
    else:
        data.pop(key[0], None)


def _related(one: Key, other: Key) -> bool:
    """Whether a problem at one key may be a mere effect of having dropped the other."""
    return one[: len(other)] == other[: len(one)]


def _finding(error: ErrorDetails) -> Finding:
    key = tuple(part for part in error["loc"] if part != "[key]")
    if error["type"] == "extra_forbidden":
        known = _keys_at(key[:-1])
        hint = hint_for(str(key[-1])) or did_you_mean(str(key[-1]), known)
        hint = hint or f"the keys here are: {', '.join(known) or 'none'}"
        return Finding(key, "unknown key", hint)
    if error["type"] == "missing":
        return Finding(key, "is required", "add it")
    if isinstance(raised := error.get("ctx", {}).get("error"), ValueError):
        return finding_from(key, raised)
    cause, given = _MESSAGES.get(error["type"], error["msg"].replace("Input should", "must")), error["input"]
    # Longer text, a list or a mapping could hold a credential.
    if isinstance(given, bool | int | float) or (isinstance(given, str) and len(given) <= _LONGEST_QUOTE):
        cause += f", not {given!r}"
    return Finding(key, cause, "put it in quotes if it holds a colon or a bracket" * (error["type"] == "string_type"))


def _keys_at(key: Key) -> list[str]:
    model: type[BaseModel] = ClusterSpec
    parts = iter(key)
    for part in parts:
        annotation = model.model_fields[str(part)].annotation
        if typing.get_origin(annotation) is dict:
            next(parts)
        model = models_in(annotation)[0]
    return list(model.model_fields)


def models_in(annotation: Any) -> list[type[BaseModel]]:
    if inner := typing.get_args(annotation):
        return [model for argument in inner for model in models_in(argument)]
    return [annotation] if isinstance(annotation, type) and issubclass(annotation, BaseModel) else []
