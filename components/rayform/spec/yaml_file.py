"""Reads a YAML file into plain data, keeping each scalar as typed and the line of each key."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from rayform.spec.findings import Finding, Key, SpecError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000
MAX_EXPANDED_BYTES = 4 * MAX_BYTES

LONE_SURROGATE = (r"holds an escape from \ud800 to \udfff, which is half of a character", "write the character itself")

_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, or an anchor contains itself"


class Unquoted(str):
    """A scalar with no quotes. The field that receives it decides its type, so 3.10 is not 3.1."""


def has_lone_surrogate(text: str) -> bool:
    return bool(re.search("[\ud800-\udfff]", text))


def resolve_scalars(value: Any) -> Any:
    """Gives unquoted scalars YAML's usual types, for parts of a file that have no model."""
    if isinstance(value, dict):
        return {str(key): resolve_scalars(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [resolve_scalars(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, value, (True, False))
    # A leading zero marks an id, not an octal number; a colon marks text, not base 60.
    is_number = tag.endswith((":int", ":float")) and not re.match(r"0\d|.*:", value)
    return yaml.safe_load(str(value)) if is_number or tag.endswith(":bool") else str(value)


def read_yaml(path: Path) -> tuple[Any, dict[Key, int]]:
    """The file's data, and the line of every key in it."""

    def refusal(cause: str, fix: str = "", line: int | None = None) -> SpecError:
        return SpecError([Finding((), cause, fix, file=str(path), line=line)])

    try:
        # Opening a named pipe would wait for ever if nothing writes to it.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            os.set_blocking(file.fileno(), True)
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise refusal(f"is larger than the limit of {MAX_BYTES // 1024} KiB")
        root = yaml.compose(content, _Loader)
    except OSError as error:
        raise refusal(f"cannot be read: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        cause = ", ".join(filter(None, [error.context, error.problem]))
        line = error.problem_mark.line + 1 if error.problem_mark else None
        has_odd_spaces = "\N{NO-BREAK SPACE}".encode() in content
        fix = "replace the file's no-break spaces, which YAML does not read as spaces" if has_odd_spaces else ""
        raise refusal(f"is not valid YAML: {cause}", fix, line) from None
    except yaml.reader.ReaderError as error:
        raise refusal(f"is not UTF-8 text (at byte {error.position})", "save it as UTF-8") from None

    builder = _Builder(path)
    data = builder.build(root, ()) if root else None
    if builder.findings:
        raise SpecError(builder.findings)
    return data, builder.lines


class _Loader(yaml.SafeLoader):
    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"it {_TOO_DEEP}", problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


class _Builder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Key, int] = {}
        self.findings: list[Finding] = []
        self._values = self._characters = 0

    def build(self, node: yaml.Node, key: Key, depth: int = 0) -> Any:
        self._values += 1
        if depth > MAX_DEPTH:
            raise SpecError([self._finding(node, key[:2], _TOO_DEEP)])
        if self._values > MAX_VALUES:
            raise SpecError([self._finding(node, (), f"expands to more than {MAX_VALUES} values")])
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            self.findings.append(self._finding(node, key, f"{node.tag} is read as a YAML tag", "quote it"))
        self.lines.setdefault(key, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*key, index), depth + 1) for index, item in enumerate(node.value)]
        if node.tag == _NULL:
            return None
        text = self._text(node, key)
        return text if getattr(node, "style", None) else Unquoted(text)

    def _text(self, node: yaml.Node, key: Key) -> str:
        self._characters += len(node.value)
        if self._characters > MAX_EXPANDED_BYTES:
            raise SpecError([self._finding(node, (), f"expands to more than {MAX_EXPANDED_BYTES >> 20} MiB of text")])
        if has_lone_surrogate(node.value):
            raise SpecError([self._finding(node, key, *LONE_SURROGATE)])
        return str(node.value)

    def _mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merges: list[yaml.Node] = []
        for name, value in node.value:
            if name.tag == _MERGE:
                merges += value.value if isinstance(value, yaml.SequenceNode) else [value]
            elif not isinstance(name, yaml.ScalarNode):
                self.findings.append(self._finding(name, key, "has a key that is not text", "quote the value"))
            elif self._text(name, key) in own:
                first = self.lines[(*key, name.value)]
                cause = f"is already set on line {first}"
                self.findings.append(self._finding(name, (*key, name.value), cause, "keep one"))
            else:
                self.lines.setdefault((*key, name.value), name.start_mark.line + 1)
                own[name.value] = self.build(value, (*key, name.value), depth)
        for source in merges:
            inherited = self.build(source, key, depth)
            if isinstance(inherited, dict):
                own = inherited | own
            else:
                self.findings.append(self._finding(source, key, "<< takes a mapping or a list of mappings"))
        return own

    def _finding(self, node: yaml.Node, key: Key, cause: str, fix: str = "") -> Finding:
        return Finding(key, cause, fix, file=str(self.path), line=node.start_mark.line + 1)
