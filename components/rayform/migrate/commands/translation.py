"""Reads a group's commands in the order in which Ray ran them, and keeps those that the spec's keys cannot replace."""

import posixpath
import re
import shlex
from dataclasses import replace

from rayform.core.command_rules import lasts_one_shell, never_set
from rayform.core.shell import Command, Step, steps_of
from rayform.migrate.commands import disks, environments, packages, provided, start_flags, variables
from rayform.migrate.commands.node import Item, Node, Outcome
from rayform.migrate.ray_file import Part, is_placeholder
from rayform.spec.credentials import holds_credential

_HANDLERS = (start_flags, provided, variables, environments, packages)
_AS_UNDER_RAY = "set +e +o pipefail; "
_NOTHING_TO_PIP = re.compile(
    r"(mkdir|chown|chmod|touch|echo|printf|tail|head|cat|wget|curl|cd|cp|mv|ln|rm|tar|unzip|mount|aws s3|gsutil"
    r"|git (clone|pull|fetch|checkout|-C))( |$)"
)
_OTHER_INSTALLERS = {"conda", "mamba", "micromamba", "pyenv", "pipenv", "poetry", "pdm", "pixi"}
_WITH_DOCKER = "command -v docker >/dev/null || { sudo apt-get update && sudo apt-get install -y docker.io; }"


def translate(part: Part, node: Node, ran_first: bool = False) -> None:
    """`ran_first` is for `initialization_commands`."""
    item = Item(part, is_on_the_host=ran_first and node.in_container)
    node.notes.take(part)
    # Unquoted, the shell takes >= for a redirection; what was meant is a version.
    text = re.sub(r"(?<=\s)\"?([A-Za-z][\w.\[\],-]*)\"?(>=\d[\w.,<=!*]*)(?=\s|$)", r"'\1\2'", part.text.strip())
    steps = steps_of(text)
    if steps is None:
        kept = text
        if not is_placeholder(text):
            node.notes.todo(part, "this command could not be read as Bash, and was kept as it is; look it over")
    else:
        kept = _what_is_kept([each for step in steps for each in _unwrapped(step)], text, item, node)
    if kept:
        _keep(kept, item, node)
    if remarks := "; ".join(dict.fromkeys(filter(None, item.remarks))):
        node.notes.remark(part, remarks.replace("left out:", "partly left out:") if kept else remarks)


def _unwrapped(step: Step) -> list[Step]:
    """People use `bash -ic` to get at their Python environment."""
    words = step.commands[0].words if step.is_simple else ()
    is_a_shell = len(words) > 2 and re.fullmatch(r"(ba)?sh( -\S+)* -[a-z]*c[a-z]*", " ".join(words[:-1]).split("/")[-1])
    if is_a_shell and re.search(r"\b(pip3?|conda|activate|ray)\b", words[-1]) and (inner := steps_of(words[-1])):
        return [*inner[:-1], replace(inner[-1], then=step.then)]
    return [step]


def _what_is_kept(steps: list[Step], whole: str, item: Item, node: Node) -> str:
    kept: list[tuple[str, str]] = []
    waiting: list[Step] = []  # They set the shell up, and are kept only for a later step that is.
    for index, step in enumerate(steps):
        had_started = node.has_started_ray
        item.is_guarded = not step.is_simple
        if step.is_simple and _sets_the_shell_up(step.commands[0]):
            waiting += [step] if not _is_settled(step.commands[0], steps[index + 1 :], item, node) else []
        elif text := _step(step, whole, item, node):
            if had_started and not all(map(provided.has_no_effect, step.commands)):
                node.notes.todo(item.part, "a command ran after `ray start`; if you need it, make it the spec's `job`")
            elif not had_started:
                kept += [*((each.text, each.then) for each in waiting), (text, step.then)]
            waiting = []
    if not kept:
        item.remarks += ["left out: it had no effect beyond its own shell"] * (bool(waiting) and not item.remarks)
        return ""
    text = "".join(text + then for text, then in kept[:-1]) + kept[-1][0]
    if kept[-1][1] == " & ":
        return f"{text} &"
    # The item's status was that of its last step.
    return f"{text}{kept[-1][1]}true" if kept[-1][1] in ("; ", "\n") and item.lost_last else text


def _sets_the_shell_up(command: Command) -> bool:
    is_environment = "activate" in command.line or command.program in ("source", ".", "ulimit")
    return (lasts_one_shell(command) or command.program == "set") and not is_environment and not command.writes_to


def _is_settled(command: Command, rest: list[Step], item: Item, node: Node) -> bool:
    """Follows a `cd` or an assignment. Returns whether later steps can do without it."""
    if command.program in ("cd", "pushd"):
        item.folder = posixpath.join(item.folder, node.from_home(command.words[1] if command.words[1:] else "~"))
    if not (assigned := variables.assigned_by(command)) or item.is_on_the_host:
        return bool(provided.translate(command, item, node, may_lift=True))
    starts_ray = any(re.search(r"\bray\s+start\b", step.text) for step in rest)
    is_for_all = command.program == "export" and (starts_ray or all(_only_sets(step) for step in rest))
    is_special = all(each.startswith("PATH=") or holds_credential(each) for each in assigned)
    if (is_for_all or is_special) and all([variables.to_env(each, item, node) for each in assigned]):  # noqa: C419
        item.remarks.append("became env")
        return True
    if is_for_all and starts_ray:
        node.software.setup.append(f"echo {shlex.quote(command.text)} >> ~/.bashrc")
        item.remarks.append("the variable is now set in ~/.bashrc, which is read before Ray starts")
    item.has_own_variables |= not all(each.startswith("DEBIAN_FRONTEND=") for each in assigned)
    return False


def _only_sets(step: Step) -> bool:
    return all(lasts_one_shell(each) or "bashrc" in each.writes_to for each in step.commands)


def _step(step: Step, whole: str, item: Item, node: Node) -> str:
    """Returns the text that stays, which is empty if the spec's keys do all of the step's work."""
    item.lost_last, item.pipes_an_installer = True, False
    if outcome := disks.translate(step, whole, item, node):
        item.remarks.append(outcome.remark)
        return ""
    commands = [
        each if item.is_on_the_host else environments.as_the_clusters_own(each, item, node) for each in step.commands
    ]
    acting = [each for each in commands if not provided.has_no_effect(each) and not _only_logs(each)]
    # What runs only under a condition of the user's own must stay under it.
    may_lift = not step.has_branches and all(_is_known(each) for each in acting)
    outcomes = {each: _outcome(each, item, node, may_lift) for each in commands if each in acting or step.is_simple}
    item.remarks += [each.remark for each in outcomes.values() if each]
    if acting and all((outcome := outcomes[each]) and outcome.instead is None for each in acting):
        return ""
    if step.is_simple and (outcome := outcomes[commands[0]]) and outcome.instead is None:
        return ""
    item.lost_last, text = False, step.text
    for written, command in reversed(list(zip(step.commands, commands, strict=True))):
        outcome = outcomes.get(command)
        if re.fullmatch(r"(which|command -v) ray", command.line):  # It is always there now.
            instead = "false"
        elif outcome:
            instead = outcome.instead or "true"
        else:
            instead = command.text if command != written else ""
        text = text[: written.span[0]] + instead + text[written.span[1] :] if instead else text
    _note_what_is_kept(acting, step, item, node)
    return text


def _only_logs(command: Command) -> bool:
    return command.program == "tee" and not any(word.startswith("/etc") or "bashrc" in word for word in command.words)


def _is_known(command: Command) -> bool:
    installs = re.match(
        r"(python[\d.]* -m |uv )?(pip[\d.]*|sync|venv|apt(-get)?|conda|mamba|source|\.|echo|ray)\b", command.line
    )
    return bool(installs)


def _outcome(command: Command, item: Item, node: Node, may_lift: bool) -> Outcome | None:
    handlers = (each for each in _HANDLERS if not (item.is_on_the_host and each is environments))
    return next(filter(None, (each.translate(command, item, node, may_lift) for each in handlers)), None)


def _note_what_is_kept(commands: list[Command], step: Step, item: Item, node: Node) -> None:
    node.has_updated_apt |= bool(re.search(r"\bapt(-get)?\b.* update", step.text))
    node.keeps_apt_in_order |= bool(re.search(r"\b(apt|dpkg)\b|keyring", step.text)) and not item.is_on_the_host
    if not item.is_on_the_host:
        is_harmless = all(_NOTHING_TO_PIP.match(each.line) for each in commands) and "pip" not in step.text
        node.keeps_pip_in_order |= not is_harmless


def _keep(text: str, item: Item, node: Node) -> None:
    software, notes, part = node.software, node.notes, item.part
    if holds_credential(text):
        notes.todo(part, "a command was left out, as it holds a credential; revoke that, and use software.secrets")
        return
    if is_placeholder(text):
        notes.todo(part, "a command has a placeholder; fill it in")
    elif missing := never_set(text, {*software.env, *software.secrets, *node.in_bashrc}):
        notes.todo(part, f"nothing sets ${missing[0]} on the node; set it in software.env or software.secrets")
    if not item.is_on_the_host and (folder := environments.named_in(text, node)):
        notes.todo(part, f"a command still names {folder}, which nodes no longer have; use the programs on the PATH")
    steps = steps_of(text) or []
    _provide_tools({each.program: each for step in steps for each in step.commands}, item, node)
    if not item.is_on_the_host:
        needed = [
            line
            for name, line in node.in_bashrc.items()
            if line not in text and (not name or name in text or "PATH" in name)
        ]
        text = "".join(f"{line}; " for line in dict.fromkeys(needed) if "bashrc" not in text) + text
    is_one_chain = all(step.then == " && " for step in steps[:-1]) and not any(
        step.has_pipe or step.has_branches or re.search(r"[;\n]", step.text) for step in steps
    )
    if not is_one_chain and not text.startswith("set -"):
        text = _AS_UNDER_RAY + text
        item.remarks.append("kept, without the -e and pipefail that a spec's commands otherwise have")
    (software.host_setup if item.is_on_the_host else software.setup).append(text)
    item.remarks += ["became host_setup, which runs outside the container"] * item.is_on_the_host


def _provide_tools(programs: dict[str, Command], item: Item, node: Node) -> None:
    """Ray's default image had tools that ours has not."""
    software, has_its_tools = node.software, node.has_own_image or (node.in_container and not item.is_on_the_host)
    if "aws" in programs and not has_its_tools:
        if item.is_on_the_host:
            software.host_setup += [
                each for each in ["sudo snap install aws-cli --classic"] if each not in software.host_setup
            ]
        else:
            software.pip.setdefault("awscli", "awscli")
    if "docker" in programs and item.is_on_the_host:
        software.host_setup += [_WITH_DOCKER] * (_WITH_DOCKER not in software.host_setup)
        if not programs["docker"].has_sudo and "login" not in programs["docker"].words:
            node.notes.todo(item.part, "host_setup runs before the ssh user may use Docker; put sudo before docker")
    if other := sorted(_OTHER_INSTALLERS & programs.keys()):
        node.notes.todo(
            item.part, f"a command uses {other[0]}, but Ray runs in the cluster's own environment; use pip or uv"
        )
    if not item.is_on_the_host and (scripts := _scripts(programs)):
        fix = "check that it makes no Python environment of its own, and neither installs nor starts Ray"
        node.notes.todo(item.part, f"the script {scripts[0]} could not be read; {fix}")


def _scripts(programs: dict[str, Command]) -> list[str]:
    return [posixpath.basename(word) for each in programs.values() for word in each.words[:2] if word.endswith(".sh")]
