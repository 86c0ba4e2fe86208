"""A Ray cluster file, read so that no shape of it can make a rule fail."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from rayform.core.machines import Machine
from rayform.spec import Document, Finding, Key, SpecError
from rayform.spec.cluster import TARGETS
from rayform.spec.yaml_file import MAX_BYTES, resolve_scalars

if TYPE_CHECKING:
    from rayform.migrate.import_notes import ImportNotes

SETUP_LISTS = ("initialization_commands", "setup_commands", "head_setup_commands", "worker_setup_commands")
START_LISTS = ("head_start_ray_commands", "worker_start_ray_commands")

_RAY_KEYS = {"cluster_name", "provider", "available_node_types", "head_node", "worker_nodes", "head_node_type"}
# Not Docker's {{.Id}} or {{json .}}, nor GitHub's ${{ }}.
_JINJA = re.compile(
    rb"^[^#\n]*?(\{%[-\s]|(?<!\$)\{\{-?\s*(?!(json|range|end|index|println|if|else)\b)[A-Za-z_])", re.MULTILINE
)
_PLACEHOLDER = re.compile(
    r"(?<!<)<[A-Za-z][\w :./-]*(?<! )>"
    r"|(?<![A-Z])(TODO|TBD|FIXME|PLACEHOLDER|REPLACE|REDACTED|INSERT_\w+)(?![A-Z])(?!_\w*=)"
    r"|(?i:(?<![a-z])(?<!tmp\.)(xxx+|yyy+|zzz+)(?![a-z])|(?<![a-z])your[-_ ]|(change|replace|fill)[-_]?(me|this|in)\b)"
    r"|^(__\w+__|@\w+@|%\w+%|\.\.\.|\?\?+|\*\*\*+)$"
)
_UNEXPANDED = re.compile(r"\$\{?[A-Za-z_(]|%\(\w+\)s|^\{\w+\}$")


def is_placeholder(value: object) -> bool:
    return bool(_PLACEHOLDER.search(str(value)))


def is_unexpanded(text: str) -> bool:
    return bool(_UNEXPANDED.search(text))


def read_document(path: Path) -> Document:
    try:
        document = Document.read(path)
    except SpecError:
        _refuse_template(path)
        raise
    if is_ray_file(document):
        _refuse_template(path)
    return document


def _refuse_template(path: Path) -> None:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES)
    except OSError:
        return
    if found := _JINJA.search(content):
        line = content.count(b"\n", 0, found.start()) + 1
        raise SpecError(
            [Finding((), "is a Jinja template, which Ray cannot read", "render it first", file=str(path), line=line)]
        )


def is_ray_file(document: Document) -> bool:
    """A spec with one of Ray's keys in it is still a spec."""
    data = document.data
    return isinstance(data, dict) and not _RAY_KEYS.isdisjoint(data) and data.keys().isdisjoint(TARGETS)


@dataclass(frozen=True)
class Part:
    """A place in the file, which may be empty or of the wrong type."""

    key: Key
    value: Any

    def __getitem__(self, name: str | int) -> "Part":
        if isinstance(self.value, list) and isinstance(name, int):
            return Part((*self.key, name), self.value[name] if name < len(self.value) else None)
        return Part((*self.key, name), self.value.get(name) if isinstance(self.value, dict) else None)

    def __bool__(self) -> bool:
        return bool(self.value)

    @property
    def is_set(self) -> bool:
        return self.value is not None

    @property
    def name(self) -> str:
        return str(self.key[-1])

    @property
    def text(self) -> str:
        return "" if self.value is None or isinstance(self.value, dict | list) else str(self.value)

    def number(self, default: int) -> int:
        """Reads a whole number, also one in quotes: Ray would refuse that, but the meaning is plain."""
        return int(self.text) if self.is_whole_number else default

    @property
    def is_whole_number(self) -> bool:
        return bool(re.fullmatch(r"-?[0-9]{1,18}", self.text))

    def children(self) -> list["Part"]:
        names = (
            range(len(self.value))
            if isinstance(self.value, list)
            else self.value
            if isinstance(self.value, Mapping)
            else ()
        )
        return [self[name] for name in names]

    def leaves(self) -> Iterator["Part"]:
        if not isinstance(self.value, dict | list):
            yield self
        for child in self.children():
            yield from child.leaves()


@dataclass(frozen=True)
class NodeTypeEntry:
    name: str
    entry: Part
    config: Part
    is_head: bool
    minimum: int
    maximum: int


SpecKeys: TypeAlias = dict[str, Any]
"""Part of the imported spec, as it will be written. It may hold placeholders, so it has no model yet."""


class Cloud(Protocol):
    """What a module such as `migrate.aws` knows about its cloud's Ray files."""

    DEFAULT_NODE_TYPES: dict[str, Any]
    """The node_config of the two that Ray launches for a file that lists none, by name. The head is first."""
    SDK_PACKAGE: str
    RAY_DETECTS_RESOURCES: bool

    def findings(self, file: "RayFile") -> Iterable[Finding]: ...

    def section(self, file: "RayFile", notes: "ImportNotes") -> SpecKeys:
        """Returns the target's section of the imported spec."""

    def buckets(self, file: "RayFile", section: SpecKeys) -> SpecKeys:
        """Returns the rights on the buckets that the file's commands name."""

    def is_prepared(self, group: SpecKeys) -> bool:
        """Whether the imported group has a machine image into which its owner may have installed things."""

    def group(self, file: "RayFile", node_type: NodeTypeEntry, notes: "ImportNotes") -> tuple[SpecKeys, Machine | None]:
        """Returns a node type's machine, disks and market as a group's keys, and the machine if it is known."""


class RayFile:
    def __init__(self, document: Document, provider_type: str, cloud: Cloud | None) -> None:
        self.document, self.provider_type, self.cloud = document, provider_type, cloud
        self.root = Part((), resolve_scalars(document.data))
        self.provider, self.docker = self.root["provider"], self.root["docker"]
        # Ray's default.
        self.max_workers = self.root["max_workers"].number(2)

    @property
    def head_name(self) -> str:
        return self.root["head_node_type"].text or (next(iter(self.cloud.DEFAULT_NODE_TYPES)) if self.cloud else "")

    @cached_property
    def node_types(self) -> list[NodeTypeEntry]:
        root = self.root
        if not root["available_node_types"]:
            nothing = Part(("available_node_types",), None)
            defaults = self.cloud.DEFAULT_NODE_TYPES.values() if self.cloud else (None, None)
            head, workers = (
                root[key] or Part((key,), each)
                for key, each in zip(("head_node", "worker_nodes"), defaults, strict=True)
            )
            minimum = root["min_workers"].number(0) if root["worker_nodes"] else 0
            old = [
                NodeTypeEntry("head", nothing, head, True, 0, 0),
                NodeTypeEntry("workers", nothing, workers, False, minimum, self.max_workers),
            ]
            return [each for each in old if each.config]
        return [
            NodeTypeEntry(
                each.name,
                each,
                each["node_config"],
                each.name == self.head_name,
                each["min_workers"].number(0),
                each["max_workers"].number(0 if each.name == self.head_name else self.max_workers),
            )
            for each in root["available_node_types"].children()
        ]

    @property
    def head(self) -> NodeTypeEntry | None:
        return next((each for each in self.node_types if each.is_head), None)

    @property
    def workers(self) -> list[NodeTypeEntry]:
        return [each for each in self.node_types if not each.is_head]

    def commands(self, lists: tuple[str, ...] | None = None) -> list[Part]:
        lists = lists or SETUP_LISTS + START_LISTS
        owners = [self.root, *(each.entry for each in self.node_types)]
        return [item for owner in owners for name in lists for item in owner[name].children() if item.text]

    def mentions(self, pattern: str) -> bool:
        return any(re.search(pattern, each.text) for each in self.commands())

    def image_of(self, node_type: NodeTypeEntry, as_head: bool = True) -> Part:
        if node_type.is_head and as_head:
            return self.docker["head_image"] or self.docker["image"]
        return node_type.entry["docker"]["worker_image"] or self.docker["worker_image"] or self.docker["image"]

    def images(self) -> list[Part]:
        named = [self.docker[name] for name in ("image", "head_image", "worker_image")]
        return [each for each in [*named, *(t.entry["docker"]["worker_image"] for t in self.workers)] if each.text]
