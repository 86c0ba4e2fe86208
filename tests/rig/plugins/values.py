"""Converts between Pulumi's values and Terraform's, by the naming rules of Pulumi's own bridge."""

import json
import re

from tests.rig.plugins.base import UNKNOWN, ProviderError


def snake(name):
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _pulumi_name(name, parent):
    shape = parent.fields[name]
    if shape.kind in ("list", "set") and not shape.single:
        if name == "gpus":
            name = "gpuses"
        elif not name.endswith("s"):
            plural = re.sub(r"(?<![aeiou])y$", "ie", name) + ("es" if name.endswith("x") else "s")
            name = name if plural in parent.fields else plural
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def to_terraform(value, shape):
    if value is None or value == UNKNOWN:
        return [] if value is None and shape.is_block else value
    if shape.kind == "object":
        names = {_pulumi_name(name, shape): name for name in shape.fields}
        if unmapped := [key for key in value if key not in names and not key.startswith("__")]:
            raise ProviderError(f"the Terraform provider has no input named {', '.join(unmapped)}")
        return {name: to_terraform(value.get(key), shape.fields[name]) for key, name in names.items()}
    if shape.kind in ("list", "set"):
        items = value if isinstance(value, list) else [value]
        return [to_terraform(item, shape.item) for item in items]
    if shape.kind == "map":
        return {key: to_terraform(item, shape.item) for key, item in value.items()}
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return json.dumps(value) if shape.kind == "string" and not isinstance(value, str) else value


def to_pulumi(value, shape):
    if value is None or value == UNKNOWN:
        return value
    if shape.kind == "object":
        return {
            _pulumi_name(name, shape): to_pulumi(item, shape.fields[name])
            for name, item in value.items()
            if item is not None
        }
    if shape.kind in ("list", "set"):
        items = [to_pulumi(item, shape.item) for item in value]
        return next(iter(items), None) if shape.single else items
    return value


def proposed(config, prior, shape):
    """What Terraform itself would propose: the config, with prior values where it leaves computed ones out."""
    if config is None:
        return prior if shape.computed else None
    if prior is None or config == UNKNOWN:
        return config
    if shape.kind == "object":
        return {name: proposed(config[name], prior.get(name), field) for name, field in shape.fields.items()}
    if shape.is_block and shape.kind == "list":
        return [proposed(item, prior[i] if i < len(prior) else None, shape.item) for i, item in enumerate(config)]
    if shape.is_block:
        return [next((old for old in prior if same(proposed(new, old, shape.item), old)), new) for new in config]
    return config


def same(one, other):
    return _normal(one) == _normal(other)


def _normal(value):
    """Old providers mix up null, empty, zero and false, and may reorder a set."""
    if isinstance(value, dict):
        value = {key: normal for key, item in value.items() if (normal := _normal(item)) is not None}
    elif isinstance(value, list):
        value = sorted(map(_normal, value), key=lambda item: json.dumps(item, sort_keys=True))
    return value or None
