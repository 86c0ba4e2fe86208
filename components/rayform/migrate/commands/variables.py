"""Variables, which a Ray file sets in .bashrc or just before `ray start`."""

import re

from rayform.core.shell import Command, steps_of
from rayform.migrate.commands import environments, provided
from rayform.migrate.commands.node import Item, Node, Outcome
from rayform.spec.credentials import is_credential

_PROFILE = re.compile(r"(\.(bashrc|bash_profile|profile)|/etc/(environment|profile(\.d/.*)?))$")
_REFERENCE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_SET_BY_RAYFORM = re.compile(r"HOME|RAY_(HEAD_IP|AUTH_\w+|ADDRESS|USAGE_STATS_ENABLED)|AUTOSCALER_MAX_NUM_FAILURES")
_OF_AN_ENVIRONMENT = re.compile(r"CONDA_\w+|MAMBA_\w+|PYENV_\w+|VIRTUAL_ENV|UV_(PROJECT_ENVIRONMENT|SYSTEM_PYTHON)")


def translate(command: Command, item: Item, node: Node, may_lift: bool) -> Outcome | None:
    """Takes a line that is added to .bashrc, which Ray read before each command and before it started."""
    if item.is_on_the_host or command.program not in ("echo", "printf") or not _PROFILE.search(command.writes_to):
        return None
    text = " ".join(word for word in command.words[1:] if not re.fullmatch(r"-[en]+|%s(\\n)?", word))
    inner = [each for step in steps_of(text.replace("\\n", "\n")) or () for each in step.commands]
    left = [each for each in inner if not _takes(each, item, node, may_lift)]
    if inner and not left:
        return Outcome("became env" if "=" in text else environments.ONE_ENVIRONMENT)
    for each in left:
        names = [word.partition("=")[0] for word in assigned_by(each)] or [""] * (each.program in ("source", "."))
        node.in_bashrc |= dict.fromkeys(names, each.text)
    return None


def _takes(command: Command, item: Item, node: Node, may_lift: bool) -> bool:
    if assigned := assigned_by(command):
        return all([to_env(each, item, node, may_lift) for each in assigned])  # noqa: C419
    handlers = (environments.translate, provided.translate)
    return provided.has_no_effect(command) or any(each(command, item, node, may_lift) for each in handlers)


def assigned_by(command: Command) -> list[str]:
    if command.program == "export":
        return [word for word in command.words[1:] if "=" in word]
    return [] if command.words else list(command.assignments)


def to_env(assignment: str, item: Item, node: Node, may_lift: bool = True) -> bool:
    """Returns whether the spec's keys now say all that it did."""
    name, _, value = assignment.partition("=")
    env = node.software.env
    if _SET_BY_RAYFORM.fullmatch(name) or _OF_AN_ENVIRONMENT.fullmatch(name):
        return True
    if is_credential(name, value) or (value.strip("${}") == name and is_credential(name, "a-value")):
        to_secret(name, item, node)
        return True
    if name in ("PATH", "PYTHONPATH"):
        folders = [each for each in value.split(":") if each.strip("${}") != name]
        for folder in [each for each in folders if name == "PATH" and environments.holds_python(each, node)]:
            environments.note_use(folder, item, node, is_sure=not item.is_guarded)
            folders.remove(folder)
        if not folders:
            return True
        value = ":".join(dict.fromkeys([*folders, *filter(None, env.get(name, "").split(":"))]))
    value = expanded(value, node.home, {"USER": node.user} | env if not node.in_container else env)
    if re.search(r"[$`]|(^|:)~", value) or not may_lift:
        return False
    env[name] = value
    return True


def to_secret(name: str, item: Item, node: Node) -> None:
    node.software.secrets.append(name)
    command = f"pulumi config set --secret rayform:{name}"
    node.notes.todo(item.part, f"{name} is a credential; revoke any value that the file had, and run `{command}`")


def expanded(text: str, home: str, known: dict[str, str]) -> str:
    known = known | ({"HOME": home} if home else {})
    text = re.sub(r"(?:^|(?<=[\s:=]))~(?=/|:|$)", lambda found: home or found[0], text)
    return _REFERENCE.sub(lambda found: known.get(found[1] or found[2], found[0]), text)
