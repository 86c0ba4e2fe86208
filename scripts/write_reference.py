"""Writes docs/spec.md, and the table in docs/operations.md, from the spec's models.

Run it after changing a key: `.venv/bin/python scripts/write_reference.py`.
"""

import inspect
import re
import typing
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from rayform.spec.cluster import ClusterSpec, Group, Head, WorkerGroup
from rayform.spec.declarations import ALL, Declaration, OnChange, declaration
from rayform.spec.load import models_in
from rayform.spec.software import Additions

DOCS = Path(__file__).parents[1] / "docs"

_INTRODUCTION = """\
# Spec reference

<!-- Written by scripts/write_reference.py from the models. -->

A spec is a YAML file that says what the cluster is. This page lists every key. The column "targets" says where a key
may be used, and "a change replaces" says what `pulumi up` does to a running cluster when you change it.

Values are read as you typed them, so `3.10` needs no quotes. Where a list is expected, one item may stand for a list of
one. Times have a unit: `90s`, `5m`, `1h30m` or `2d`. A spec may hold at most 256 KiB, 32 levels, and 50,000 values once
its anchors are expanded.

A stack names its spec with the config key `rayform:spec`, and can change parts of it with `rayform:overrides`. There,
mappings merge, a list replaces the spec's list, and `null` removes a key. Pulumi reads `3.10` in a stack file as 3.1,
so put it in quotes there.
"""
_TIMES = ("idle_timeout", "launch_timeout", "time", "queue_timeout")
_ENVIRONMENT, _RESTART = "the environment", "Ray, which restarts"
_RESTART_IF_REMOVED, _NODES_IF_REMOVED = "the environment; Ray if removed", "the environment; nodes if removed"
_MEANINGS = {
    "nothing": "The change is applied live, and running jobs are not touched.",
    _ENVIRONMENT: "The nodes get a [new environment](#changing-the-software), and running jobs keep the old one.",
    _RESTART: "Ray restarts on the same machines. For a key of a worker group, it restarts on that group's only.",
    _RESTART_IF_REMOVED: "An added item gives a new environment. Any other change restarts Ray.",
    _NODES_IF_REMOVED: "An added command gives a new environment. Any other change replaces the nodes that ran it.",
    "that group": "That worker group's nodes are replaced. The head and the other groups keep running.",
    "all workers": "Every worker is replaced, and the head keeps running.",
    "nodes on a looked-up image": "Nodes are replaced, except in groups that name an exact machine image.",
    "all nodes": "Every node is replaced. On Slurm, the job is cancelled and submitted again.",
    "the cluster": "Pulumi shows a replacement. The old cluster is removed, and then a new one is made.",
}
_REPLACES = {
    OnChange.LIVE: "nothing",
    OnChange.ENVIRONMENT: _ENVIRONMENT,
    OnChange.RESTART: _RESTART,
    OnChange.RESTART_IF_REMOVED: _RESTART_IF_REMOVED,
    OnChange.NODES_IF_REMOVED: _NODES_IF_REMOVED,
    OnChange.WORKERS: "all workers",
    OnChange.NODES_ON_NEWEST_IMAGE: "nodes on a looked-up image",
    OnChange.HEAD: "all nodes",
    OnChange.NODES: "all nodes",
    OnChange.CLUSTER: "the cluster",
    OnChange.PER_KEY: "",
}


@dataclass(frozen=True)
class Row:
    key: str
    field: FieldInfo
    declared: Declaration
    is_inside_a_value: bool = False


def rows(model: type[BaseModel], names: Iterable[str], prefix: str = "", inside: bool = False) -> Iterator[Row]:
    """Lists these keys and those below them, but not the keys of node groups."""
    for name in names:
        field, declared = model.model_fields[name], declaration(model, name)
        yield Row(prefix + name, field, declared, inside)
        for inner in models_in(field.annotation):
            if not issubclass(inner, Group):
                below = f"{prefix}{name}.{'*.' if typing.get_origin(field.annotation) is dict else ''}"
                yield from rows(inner, inner.model_fields, below, inside or declared.on_change is not OnChange.PER_KEY)


def reference_page() -> str:
    top = list(rows(ClusterSpec, ClusterSpec.model_fields))
    in_groups = list(inspect.get_annotations(Group))
    in_groups += [name for name in Group.model_fields if name not in (*in_groups, *Additions.model_fields)]
    sections = {
        "Top level": (
            [row for row in top if "." not in row.key or row.key.split(".")[0] not in (*ALL.names, "software")],
            "",
        ),
        **{
            f"`{name}`": ([row for row in top if row.key.startswith(f"{name}.")], "")
            for name in ("software", *ALL.names)
        },
        "The head and each worker group": (list(rows(Group, in_groups)), "that group"),
        "The head only": (list(rows(Head, inspect.get_annotations(Head))), ""),
        "Worker groups only": (list(rows(WorkerGroup, inspect.get_annotations(WorkerGroup))), "that group"),
    }
    shared = ", ".join(f"`{name}`" for name in Additions.model_fields)
    notes = {
        "The head and each worker group": f"These also take the keys {shared} of `software`, and add them to those for"
        " all nodes. Where a change replaces the head, it replaces all nodes.\n\n"
    }
    parts = [
        f"## {title}\n\n{notes.get(title, '')}{_table(*section)}" for title, section in sections.items() if section[0]
    ]
    return "\n".join([_INTRODUCTION, "\n\n".join(parts), ""])


def _table(listed: Iterable[Row], in_a_group: str) -> str:
    lines = ["| key | default | targets | a change replaces | meaning |", "|---|---|---|---|---|"]
    for row in listed:
        targets = "all" if set(row.declared.targets.names) == set(ALL.names) else ", ".join(row.declared.targets.names)
        cells = [f"`{row.key}`", _default(row), targets, _replaces(row, in_a_group), row.field.description or ""]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _replaces(row: Row, in_a_group: str = "") -> str:
    return in_a_group if in_a_group and row.declared.on_change is OnChange.NODES else _REPLACES[row.declared.on_change]


def _default(row: Row) -> str:
    default = row.field.default
    if row.field.is_required():
        return "required"
    if row.key.rpartition(".")[2] in _TIMES:
        return f"`{default // 60}m`"
    return f"`{str(default).lower()}`" if isinstance(default, bool | int | str) else ""


def changes_table() -> str:
    keys: dict[str, list[str]] = {replaced: [] for replaced in _MEANINGS}
    parts: list[tuple[type[BaseModel], str, str]] = [
        (ClusterSpec, "", ""),
        (Head, "head.", ""),
        (WorkerGroup, "workers.*.", "that group"),
    ]
    for model, prefix, in_a_group in parts:
        for row in rows(model, model.model_fields, prefix):
            if not row.is_inside_a_value and (replaced := _replaces(row, in_a_group)):
                keys[replaced].append(row.key)
    lines = [f"| {meaning} | {_by_section(keys[replaced])} |" for replaced, meaning in _MEANINGS.items()]
    return "\n".join(["| what happens | when you change |", "|---|---|", *lines])


def _by_section(keys: Iterable[str]) -> str:
    sections: dict[str, list[str]] = {}
    for key in keys:
        section, _, rest = key.replace("workers.*", "a worker group").partition(".")
        sections.setdefault(section if rest else "", []).append(f"`{rest or section}`")
    return "<br>".join((f"in {name}: " if name else "") + ", ".join(listed) for name, listed in sections.items())


def operations_page() -> str:
    marked = r"(<!-- The table is written by scripts/write_reference.py\. -->\n\n)(\|.*\n)+"
    text, count = re.subn(marked, lambda found: f"{found[1]}{changes_table()}\n", (DOCS / "operations.md").read_text())
    if count != 1:
        raise SystemExit("docs/operations.md has lost the comment that marks its table")
    return text


if __name__ == "__main__":
    (DOCS / "spec.md").write_text(reference_page())
    (DOCS / "operations.md").write_text(operations_page())
