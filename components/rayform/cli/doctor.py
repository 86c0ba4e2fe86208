"""`rayform doctor`."""

import json
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rayform.cli.options import stack_option
from rayform.cli.pulumi_cli import ask_pulumi

if TYPE_CHECKING:
    from rayform.spec import Finding

_OLDEST_PULUMI = (3, 125)
_SHOWN = {"ok": ("ok", "green"), "warning": ("warning", "yellow"), "error": ("failed", "red")}


@click.command()
@stack_option
def doctor(stack: str | None) -> None:
    """Check tools, versions, credentials and quotas for a stack. Exits with 1 if a check fails.

    \b
    rayform doctor --stack prod
    """
    failed = False
    for finding in _examine(stack):
        word, colour = _SHOWN[finding.severity]
        click.echo(f"{click.style(f'{word:8}', fg=colour)} {finding}")
        failed |= finding.severity == "error"
    raise SystemExit(int(failed))


def _examine(stack: str | None) -> Iterator["Finding"]:
    from importlib.metadata import version

    from rayform.core.doctor import verdict
    from rayform.core.names import cluster_name
    from rayform.project import Project
    from rayform.project.load import checked_spec
    from rayform.spec import Document
    from rayform.spec.yaml_file import read_yaml
    from rayform.targets import check_offline, target_named

    packages = ", ".join(f"{name} {version(name)}" for name in ("rayform", "ray", "pulumi"))
    yield verdict("ok", "versions", f"Python {platform.python_version()}, {packages}")
    cli = ask_pulumi("version").strip()
    is_old = tuple(map(int, re.findall(r"\d+", cli)[:2])) < _OLDEST_PULUMI
    yield verdict("error", "Pulumi CLI", cli, "install 3.125 or newer") if is_old else verdict("ok", "Pulumi CLI", cli)

    name = ask_pulumi("stack", "--show-name", stack=stack).strip().split("/")[-1]
    listed = json.loads(ask_pulumi("config", "--json", "--show-secrets", stack=stack))
    config = {key: entry["value"] for key, entry in listed.items()}
    if "rayform:spec" not in config:
        yield verdict("error", "spec", "the stack names none", "run `pulumi config set rayform:spec FILE`")
        return
    document = Document.read(Path(config["rayform:spec"])).for_stack(name)
    warnings: list[Finding] = []
    spec, _ = checked_spec(document, Project(Path.cwd()), check_offline, warnings.append)
    yield from warnings
    yield verdict("ok", "spec", config["rayform:spec"])

    project = Project.around(Path("Pulumi.yaml")).root / "Pulumi.yaml"
    cluster = cluster_name(spec.name, name, str(read_yaml(project)[0]["name"]), "ray")
    provider = {key.partition(":")[2]: value for key, value in config.items() if key.startswith(f"{spec.target}:")}
    yield from target_named(spec.target).doctor(spec, cluster, provider)
