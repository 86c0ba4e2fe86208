"""The spec's reference page, from the models and the docstrings of their fields."""

import ast
import inspect
import typing
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from rayform.spec.cluster import ClusterSpec, Group, Head, WorkerGroup
from rayform.spec.load import models_in
from rayform.spec.software import Additions

_INTRODUCTION = """\
# Spec reference

<!-- Written by scripts/write_reference.py from the models. -->

A spec is a YAML file of at most 256 KiB, 32 levels and 50,000 values once its anchors are expanded. Values are read as
typed, so `3.10` needs no quotes. One item may stand for a list of one. Times have a unit: `90s`, `5m`, `1h30m`, `2d`.

A stack names its spec with `rayform:spec` and changes parts of it with `rayform:overrides`. There, mappings merge,
a list replaces the spec's, and `null` removes a key. Pulumi reads `3.10` in a stack file as 3.1, so quote it there.
"""
_TIMES = ("idle_timeout", "launch_timeout", "time", "queue_timeout")


@cache
def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """Of the fields that this class itself declares."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): str(ast.literal_eval(text.value))
        for field, text in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def reference_page() -> str:
    sections: dict[str, tuple[type[BaseModel], str]] = {
        "Top level": (ClusterSpec, ""),
        "Keys of `software`, `head` and each worker group, which add up": (Additions, ""),
        "Keys of `head` and each worker group": (Group, ""),
        "`head` only": (Head, ""),
        "Worker groups only": (WorkerGroup, ""),
    }
    tables = [
        "\n".join([f"## {title}\n", "| key | default | meaning |", "|---|---|---|", *_rows(*section)])
        for title, section in sections.items()
    ]
    return "\n".join([_INTRODUCTION, "\n\n".join(tables), ""])


def _rows(model: type[BaseModel], prefix: str) -> Iterator[str]:
    for name in inspect.get_annotations(model):
        field = model.model_fields[name]
        yield f"| `{prefix}{name}` | {_default(name, field)} | {descriptions(model)[name]} |"
        for inner in models_in(field.annotation):
            if not issubclass(inner, Group):
                yield from _rows(inner, f"{prefix}{name}.{'*.' if typing.get_origin(field.annotation) is dict else ''}")


def _default(name: str, field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if name in _TIMES:
        return f"`{field.default // 60}m`"
    return f"`{str(field.default).lower()}`" if isinstance(field.default, bool | int | str) else ""
