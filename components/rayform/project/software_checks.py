"""The mistakes in a spec's commands and variables."""

import re
from collections.abc import Iterator
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from rayform.core.command_rules import lost_at_once, never_set, pip_arguments, rays_version
from rayform.core.shell import commands_of
from rayform.spec import ClusterSpec, Finding, Key, credentials, group_key
from rayform.spec.findings import error, warning

_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)|\$\(|(?:^|[\s:=])(~)(?=/|$)")


def check_software(spec: ClusterSpec, ray: str) -> Iterator[Finding]:
    parts = {("software",): spec.software} | {group_key(name): group for name, group in spec.groups.items()}
    for key, part in parts.items():
        for name, value in part.env.items():
            if credentials.is_credential(name, value):
                yield _credential((*key, "env", name), spec)
            else:
                yield from _unexpanded((*key, "env", name), value, spec)
        for index, option in enumerate(part.run_options):
            yield from _unexpanded((*key, "run_options", index), option, spec)
        for kind in ("setup", "host_setup"):
            for index, text in enumerate(getattr(part, kind)):
                yield from _command((*key, kind, index), text, spec)
                yield from _another_ray((*key, kind, index), text, ray) if kind == "setup" and not spec.slurm else ()
    for index, text in enumerate(spec.slurm.venv.setup if spec.slurm and spec.slurm.venv else ()):
        yield from _command(("slurm", "venv", "setup", index), text, spec)
    for key, text in _texts(spec, ()):
        if "env" not in key[-2:-1] and credentials.holds_credential(text):
            yield _credential(key, spec)


def _credential(key: Key, spec: ClusterSpec) -> Finding:
    instead = ". Slurm has no software.secrets, so read it from a file there" if spec.slurm else ""
    return error(key, "holds a credential, which would be stored and shown in clear", credentials.FIX + instead)


def _texts(value: Any, key: Key) -> Iterator[tuple[Key, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from _texts(item, (*key, index))
    elif isinstance(value, dict) or hasattr(type(value), "model_fields"):
        for name, item in dict(value).items():
            yield from _texts(item, (*key, name))


def _unexpanded(key: Key, text: str, spec: ClusterSpec) -> Iterator[Finding]:
    if found := _VARIABLE.search(text):
        is_scratch = found[1] == "RAYFORM_SCRATCH" and not (spec.local or spec.slurm)
        fix = "write /scratch in its place" if is_scratch else "write the value in full"
        yield warning(
            key, f"{found[2] or found[0].replace('{', '')} is not expanded here, and stays as it is typed", fix
        )


def _command(key: Key, text: str, spec: ClusterSpec) -> Iterator[Finding]:
    if cause := lost_at_once(text):
        yield warning(key, cause, "join it to the command that needs it with &&, or set a variable in env")
    # Anywhere else, variables that we know nothing of may be set.
    is_stock = (spec.aws or spec.gcp) and not any(
        group.ami is not None or group.vm_image is not None or spec.software_of(name).image
        for name, group in spec.groups.items()
    )
    known = {*spec.software.secrets, *(variable for name in spec.groups for variable in spec.software_of(name).env)}
    if is_stock and (missing := never_set(text, known)):
        yield warning(key, f"nothing sets ${missing[0]} on the node, so it is empty", "set it in env or secrets")


def _another_ray(key: Key, text: str, ray: str) -> Iterator[Finding]:
    for command in commands_of(text):
        is_conda = re.match(r"(conda|mamba) install\b", command.line)
        words = arguments.words if (arguments := pip_arguments(command)) else command.words if is_conda else ()
        for word in words:
            wanted = rays_version(re.sub(r"^ray(-\w+)?=(?!=)", "ray==", word) if is_conda else word)
            upgrades = not {"-U", "--upgrade", "--force-reinstall"}.isdisjoint(words) and "==" not in (wanted or "")
            if wanted is not None and (upgrades or not _allows(wanted, ray)):
                cause = f"may install another Ray than the cluster's {ray}, and such a node does not join"
                yield error(key, cause, "remove Ray from it, and choose the version with software.ray")


def _allows(specifier: str, version: str) -> bool:
    try:
        return "$" in specifier or SpecifierSet(specifier).contains(version, prereleases=True)
    except InvalidSpecifier:
        return False
