"""Reads shell commands with tree-sitter, far enough to tell what they do. Nothing is ever run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

_COMMANDS = ("command", "declaration_command", "variable_assignment", "variable_assignments", "unset_command")
_BRANCHES = ("else_clause", "elif_clause", "for_statement", "while_statement", "case_statement", "function_definition")
_SUDO_OPTIONS = ("-E", "-H", "-n", "-i", "--preserve-env")


@dataclass(frozen=True)
class Command:
    """One program with its arguments, or only assignments."""

    words: tuple[str, ...]
    """Without quotes, and without any sudo, time or timeout before them. A variable stays as it is written."""
    typed: tuple[str, ...]
    """The same words as they are written."""
    assignments: tuple[str, ...]
    span: tuple[int, int]
    """Its place in the step's text, without its redirections."""
    writes_to: str = ""
    has_sudo: bool = False
    typed_assignments: tuple[str, ...] = ()

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2] if self.words else ""

    @property
    def line(self) -> str:
        return " ".join((self.program, *self.words[1:]))

    @property
    def text(self) -> str:
        """For a command that has been changed. It has no sudo, which would leave the cluster's environment."""
        return " ".join((*self.typed_assignments, *self.typed))

    def called(self, program: str) -> "Command":
        return replace(self, words=(program, *self.words[1:]), typed=(program, *self.typed[1:]))

    def without(self, count: int) -> "Command":
        return replace(self, words=self.words[count:], typed=self.typed[count:])


@dataclass(frozen=True)
class Step:
    """A part of a command line, between two of `&&`, `;` and a line's end."""

    text: str
    then: str
    """What joins it to the next step."""
    commands: tuple[Command, ...]
    """All that it has, at any depth, but not those whose output becomes a word."""
    is_simple: bool
    has_branches: bool
    has_pipe: bool


@cache
def _parser() -> Any:
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def steps_of(text: str) -> list[Step] | None:
    """None if the text is not valid Bash."""
    source = text.encode()
    root = _parser().parse(source).root_node
    if root.has_error:
        return None
    steps = []
    for statement in (each for each in root.named_children if each.type != "comment"):
        after = statement.next_sibling.type if statement.next_sibling else ""
        cuts, start = list(_ands(statement)), statement.start_byte
        for cut in [*cuts, None]:
            end = cut.start_byte if cut else statement.end_byte
            then = " && " if cut else {"&": " & ", ";": "; "}.get(after, "\n")
            steps.append(_step(source, statement, start, end, then))
            start = cut.end_byte if cut else end
    return steps


def commands_of(text: str) -> list[Command]:
    return [command for step in steps_of(text) or () for command in step.commands]


def unset_variables(text: str) -> set[str]:
    """Those that the text reads with no default, and does not set itself."""
    if re.search(r"(^|[\s;&|(])(source|\.|eval|read)\s", text):
        return set()
    read, made = set[str](), set[str]()
    for node in _below(_parser().parse(text.encode()).root_node, skip=()):
        if node.type == "variable_name":
            parent = node.parent
            if parent.type in ("simple_expansion", "expansion"):
                read |= {node.text.decode()} if parent.named_child_count == 1 and parent.child_count <= 3 else set()
            else:
                made.add(node.text.decode())
    return {name for name in read - made if not name.isdigit()}


def _ands(node: Any) -> list[Any]:
    """The grammar nests a chain to the left, and hangs the last command's redirection on all of it."""
    found = []
    while node.type == "redirected_statement" or (node.type == "list" and node.children[1].type == "&&"):
        found += [node.children[1]] * (node.type == "list")
        node = node.children[0]
    return found[::-1]


def _below(root: Any, skip: tuple[str, ...]) -> Iterator[Any]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.children) if node.type not in skip else ()


def _step(source: bytes, statement: Any, start: int, end: int, then: str) -> Step:
    written = source[start:end].decode()
    text = re.sub(r"^(\s|\\\n)+|(\s|\\\n)+$", "", written)
    lead = written.index(text)

    def place(byte: int) -> int:
        return len(source[start:byte].decode()) - lead

    nodes = [node for node in _below(statement, _COMMANDS) if start <= node.start_byte and node.end_byte <= end]
    outputs = [node for node in nodes if node.type == "file_redirect" and re.match(rb"[1&]?>>?[^&]", node.text)]
    commands = [
        _command(node, (place(node.start_byte), place(node.end_byte))) for node in nodes if node.type in _COMMANDS
    ]
    for output in outputs:
        before = [at for at, each in enumerate(commands) if each.span[1] <= place(output.start_byte)]
        if before and (target := _word(output.child_by_field_name("destination"))) != "/dev/null":
            commands[before[-1]] = replace(commands[before[-1]], writes_to=target)
    kinds = {node.type for node in nodes}
    return Step(
        text=text,
        then=then,
        commands=tuple(commands),
        is_simple=len(commands) == 1 and kinds.isdisjoint(("subshell", "if_statement", "heredoc_redirect", *_BRANCHES)),
        has_branches=not kinds.isdisjoint(_BRANCHES) or any(n.type == "test_command" and b"=" in n.text for n in nodes),
        has_pipe="pipeline" in kinds,
    )


def _command(node: Any, span: tuple[int, int]) -> Command:
    parts = [node] if node.type == "variable_assignment" else node.children
    parts = [each for each in parts if "redirect" not in each.type]
    count = next((at for at, each in enumerate(parts) if each.type != "variable_assignment"), len(parts))
    assignments, rest = parts[:count], parts[count:]
    has_sudo = bool(rest) and _word(rest[0]) == "sudo"
    while rest and (word := _word(rest[0])):
        if (has_sudo and word in ("sudo", *_SUDO_OPTIONS)) or (word in ("env", "exec", "time") and len(rest) > 1):
            rest = rest[1:]
        elif len(rest) > 2 and ((word == "timeout" and _word(rest[1])[:1].isdigit()) or (has_sudo and word == "-u")):
            rest = rest[2:]
        elif re.match(r"\w+=", word):
            assignments, rest = [*assignments, rest[0]], rest[1:]
        else:
            break
    typed, set_first = (tuple(each.text.decode() for each in nodes) for nodes in (rest, assignments))
    return Command(tuple(map(_word, rest)), typed, tuple(map(_word, assignments)), span, "", has_sudo, set_first)


def _word(node: Any) -> str:
    text: str = node.text.decode() if node else ""
    if not node or node.type in ("simple_expansion", "expansion", "command_substitution", "arithmetic_expansion"):
        return text
    if node.type == "raw_string":
        return text[1:-1]
    if node.type == "string":
        return re.sub(r'\\([$`"\\])', r"\1", text[1:-1])
    return "".join(map(_word, node.children)) if node.children else re.sub(r"\\(.)", r"\1", text)
