"""`rayform doctor`."""

import json
import platform
import re
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import click

from rayform.checks import checked_spec
from rayform.cli.pulumi_cli import ask_pulumi
from rayform.daily.doctor import Verdict, of_tools
from rayform.launch.ssh import SSH_TOOLS
from rayform.project import Project
from rayform.spec import Document

_OLDEST_PULUMI = (3, 125)
_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


def doctor(stack: str | None) -> int:
    """Returns the exit status."""
    status = 0
    for verdict in _verdicts(stack):
        result = click.style(f"{verdict.result:8}", fg=_COLOURS[verdict.result])
        click.echo(f"{result} {verdict.subject}: {verdict.detail}")
        status |= verdict.result == "failed"
    return status


def _verdicts(stack: str | None) -> Iterator[Verdict]:
    packages = ", ".join(f"{name} {version(name)}" for name in ("rayform", "ray", "pulumi"))
    yield Verdict("ok", "versions", f"Python {platform.python_version()}, {packages}")
    cli = ask_pulumi("version").strip()
    old = tuple(map(int, re.findall(r"\d+", cli)[:2])) < _OLDEST_PULUMI
    yield Verdict("failed" if old else "ok", "Pulumi CLI", cli + "; install 3.125 or newer" * old)

    name = ask_pulumi("stack", "--show-name", stack=stack).strip().split("/")[-1]
    listed = json.loads(ask_pulumi("config", "--json", "--show-secrets", stack=stack))
    config = {key: entry["value"] for key, entry in listed.items()}
    if "rayform:spec" not in config:
        yield Verdict("failed", "spec", "the stack names none; run `pulumi config set rayform:spec FILE`")
        return
    spec, _ = checked_spec(Document.read(Path(config["rayform:spec"])).for_stack(name), Project(Path.cwd()))
    yield Verdict("ok", "spec", config["rayform:spec"])

    if spec.slurm:
        login = {"sbatch": "run this on the login node, or set slurm.ssh"}
        yield from of_tools({"ssh": SSH_TOOLS["ssh"]} if spec.slurm.ssh else login)
    elif spec.target != "local":
        provider = {
            re.sub("[A-Z]", r"_\g<0>", key.partition(":")[2]).lower(): value
            for key, value in config.items()
            if key.startswith(f"{spec.target}:")
        }
        yield from import_module(f"rayform.{spec.target}.doctor").examine(spec, provider)
