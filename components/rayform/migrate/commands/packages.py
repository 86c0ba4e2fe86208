"""pip, uv and apt. What is simple becomes a key of the spec, and the rest stays a command."""

import re
from dataclasses import replace

from rayform.core.command_rules import pip_arguments, rays_version
from rayform.core.shell import Command
from rayform.migrate.commands.node import Item, Node, Outcome
from rayform.migrate.versions import HINTED, IMPLIED
from rayform.spec.software import parse_requirement

# The autoscaler needs newer clients than those that old examples pin.
_PROVIDED = re.compile(
    r"(pip|wheel|virtualenv|uv)([=<>~].*)?|setuptools"
    r"|boto3([>~].*|==1\.1?\d\..*)?|google-api-python-client(>.*|==1\..*)?"
)
_CHOOSE_AN_ENVIRONMENT = ("--user", "--system", "--break-system-packages")
_HARMLESS = re.compile(r"-[Uqvy]+|--(upgrade|quiet|verbose|no-cache(-dir)?|force-reinstall|ignore-installed|no-input)")
_WITH_A_VALUE = re.compile(
    r"-[refciCt]|--(editable|constraint|requirement|(extra-)?index(-url)?|find-links|target|trusted-host)"
    r"|--(no|only)-binary"
)
_APT_FLAG = re.compile(r"-[qyf]+|--(yes|assume-yes|quiet|no-install-recommends|fix-missing)|-o|\S+::\S+")
_DOCKER = re.compile(r"docker([.-]\S+)?|containerd(\.io)?")
_PYTHON = re.compile(r"python(3(\.\d+)?)?(-(pip|venv|dev|distutils|is-python3|virtualenv|setuptools))?|virtualenv")


def name_of(line: str) -> str:
    return (
        re.sub(r"[-_.]+", "-", re.split(r"[\[=<>~! ;@]", line)[0].lower()) if "://" not in line.split("@")[0] else line
    )


def take_ray(word: str, specifier: str, item: Item, node: Node) -> None:
    node.installs_ray = True
    node.versions.ray(specifier, item.part)
    if specifier != "nightly" and (tagged := re.search(r"-cp(3\d+)-", word)):
        node.versions.python(tagged[1], item.part, IMPLIED)
    elif tagged := re.search(r"-cp(31\d)-", word):
        node.versions.python(tagged[1], item.part, HINTED)
    listed = re.findall(r"ray\s*\[([^]]*)\]", f"{word} {node.software.pip.get('ray', '')}")
    if extras := sorted({each.strip() for one in listed for each in one.split(",")} - {"default", ""}):
        node.software.pip["ray"] = f"ray[{','.join(extras)}]"


def translate(command: Command, item: Item, node: Node, may_lift: bool) -> Outcome | None:
    if re.match(r"apt(-get)?( -\S+| \S+::\S+)* (update|install)\b", command.line):
        return _apt(command, item, node, may_lift)
    if item.is_on_the_host:
        return None
    if (removed := pip_arguments(command, "uninstall")) is not None:
        return _uninstall(removed, node)
    if (arguments := pip_arguments(command)) is not None:
        return _pip(command, arguments, item, node, may_lift)
    return _uv_sync(command, item, node, may_lift) if command.line.startswith("uv sync") else None


def _uninstall(removed: Command, node: Node) -> Outcome | None:
    names = {name_of(word) for word in removed.words if not word.startswith("-")}
    if names == {"ray"}:
        return Outcome("left out: rayform installs Ray")
    # In a new environment, it does something only if an earlier command has installed the package.
    if not (node.software.pip or node.software.requirements or node.keeps_pip_in_order or node.in_container):
        return Outcome("left out: the cluster's environment is new")
    return None


def _pip(command: Command, arguments: Command, item: Item, node: Node, may_lift: bool) -> Outcome:
    kept: list[str] = []
    lines, files, is_simple, remarks = list[str](), list[str](), True, dict[str, None]()
    pairs = iter(zip(arguments.words, arguments.typed, strict=True))
    for word, typed in pairs:
        if word in ("--python", "-p"):
            node.versions.python(next(pairs, ("", ""))[0].rpartition("python")[2], item.part, IMPLIED)
        elif _WITH_A_VALUE.fullmatch(word):
            value, typed_value = next(pairs, ("", ""))
            path = node.in_project(value, item.folder) if word in ("-r", "--requirement") else None
            kept, files, is_simple = [*kept, typed, typed_value], [*files, path or ""], is_simple and bool(path)
        elif (specifier := rays_version(word)) is not None:
            take_ray(word, specifier, item, node)
            remarks[
                "rayform installs Ray" + ", and a release in place of the nightly build" * (specifier == "nightly")
            ] = None
        elif _PROVIDED.fullmatch(word):
            remarks["rayform installs pip and the cloud's client at its own versions"] = None
        elif word not in _CHOOSE_AN_ENVIRONMENT and not word.startswith("--python="):
            kept.append(typed)
            if not _HARMLESS.fullmatch(word):
                lines.append(word)
                is_simple &= _is_requirement(word)
    if not files and all(word.startswith("-") for word in lines):
        return Outcome("; ".join(remarks))
    if is_simple and may_lift and not (node.keeps_pip_in_order or item.has_own_variables or command.assignments):
        for line in lines:
            # pip leaves a package as it is when it is named again with no version.
            if line != name_of(line) or name_of(line) not in node.software.pip:
                node.software.pip[name_of(line)] = line
        node.software.requirements += [each for each in files if each not in node.software.requirements]
        return Outcome("; ".join([*remarks, *["became pip"] * bool(lines), *["became requirements"] * bool(files)]))
    installer = ("uv", "pip", "install") if command.program == "uv" else ("pip", "install")
    return Outcome("; ".join(remarks), replace(command, typed=(*installer, *kept)).text)


def _is_requirement(word: str) -> bool:
    try:
        requirement = parse_requirement(word)
    except ValueError:
        return False
    return "$" not in word and not (requirement and requirement.name.endswith((".txt", ".zip")))


def _uv_sync(command: Command, item: Item, node: Node, may_lift: bool) -> Outcome:
    line = command.line.replace("=", " ")
    node.made_environments.add(".venv")
    node.installs_ray = True
    for version in re.findall(r" (?:--python|-p) (?:python)?(\S+)", line):
        node.versions.python(version, item.part, IMPLIED)
    folder = [*re.findall(r" --(?:project|directory) (\S+)", line), "."][0]
    path = node.in_project(folder, item.folder)
    if path and may_lift and not re.search(r"--(all-|no-install|only|package)", line):
        listed = {f"{kind}s": re.findall(rf" --{kind} (\S+)", line) for kind in ("extra", "group")}
        node.software.project = {"path": path, **listed}
        return Outcome("became software.project")
    node.notes.todo(
        item.part,
        "`uv sync` now installs into the cluster's environment, so the project's Ray and Python must be software.ray"
        " and software.python; better, put the project beside the spec and name it in software.project",
    )
    return Outcome("", re.sub(r" (--python|-p)[ =]\S+", "", command.text) + " --active --inexact")


def _apt(command: Command, item: Item, node: Node, may_lift: bool) -> Outcome | None:
    words = [word for word in command.words[1:] if not _APT_FLAG.fullmatch(word)]
    if words[0] == "update":
        return None if node.keeps_apt_in_order or not may_lift else Outcome("left out: rayform updates apt's lists")
    needed = [
        word
        for word in words[1:]
        if not _PYTHON.fullmatch(word) and not (item.is_on_the_host and _DOCKER.fullmatch(word))
    ]
    for version in re.findall(r"\bpython(3\.\d+)", command.line):
        node.versions.python(version, item.part, HINTED)
    if not needed:
        return Outcome("left out: rayform installs Python, and Docker where it runs Ray in a container")
    is_simple = all(re.fullmatch(r"[a-z0-9][a-z0-9+.:-]+(=[\w.+:~*-]+)?", word) for word in needed)
    if is_simple and may_lift and not (node.keeps_apt_in_order or item.is_on_the_host):
        node.software.apt += [word for word in needed if word not in node.software.apt]
        return Outcome("became apt")
    # A new machine has no lists yet, and nobody is there to answer a question.
    typed = [each for word, each in zip(command.words, command.typed, strict=True) if word in needed]
    apt = f"{'sudo ' * command.has_sudo}DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600"
    update = f"{'sudo ' * command.has_sudo}apt-get update && " * (not node.has_updated_apt)
    node.has_updated_apt = True
    return Outcome("", f"{update}{apt} install -y {' '.join(typed)}")
