"""Writes the files of a new Pulumi project, for `rayform init`."""

import json
import re
import shlex
from collections.abc import Mapping
from importlib.metadata import distribution, version
from importlib.resources import files
from pathlib import Path
from typing import Any

import click
import yaml

from rayform.migrate.importer import import_file
from rayform.spec import Document, SpecError, load_spec
from rayform.spec.schema import json_schema
from rayform.targets import TARGETS, check_offline

_TEMPLATES = files("rayform.cli") / "templates"
_SPEC = "cluster.yaml"
_SCHEMA = "cluster.schema.json"
_SIGNING_IN = {
    "aws": [("aws login", "or sign in to AWS in your usual way")],
    "gcp": [("gcloud auth application-default login", f"and name your project in {_SPEC}")],
}


def write_project(folder: Path, target: str, ray_yaml: Path | None) -> None:
    spec, remarks = _imported(ray_yaml) if ray_yaml else ((_TEMPLATES / f"{target}.yaml").read_text(), [])
    contents = _project_files(re.sub(r"[^\w.-]+", "-", folder.resolve().name, flags=re.ASCII), spec)
    if present := [name for name in contents if (folder / name).exists()]:
        raise click.ClickException(f"{folder} already has {', '.join(present)}; nothing was written")
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    with (folder / ".gitignore").open("a") as file:
        file.write("\n.venv/\n__pycache__/\ngha-creds-*.json\n")
    click.echo("".join(f"{remark}\n" for remark in remarks), nl=False, err=True)
    click.echo(f"Wrote {folder}. The cluster's spec is its file {_SPEC}. To start the cluster, run:\n")
    steps = _first_steps(folder, next(key for key in TARGETS if key in yaml.safe_load(spec)))
    click.echo("".join(f"  {command:40}  # {why}\n" if why else f"  {command}\n" for command, why in steps))
    if " @ file:" in contents["requirements.txt"] or "git+file:" in contents["requirements.txt"]:
        click.echo("requirements.txt names rayform by a path on this machine. A pipeline needs a URL there.")


def _first_steps(folder: Path, target: str) -> list[tuple[str, str]]:
    return [
        (f"cd {shlex.quote(str(folder))}", ""),
        *_SIGNING_IN.get(target, []),
        ("pulumi login --local", "keeps the state on this machine; a team gives its own backend"),
        ("export PULUMI_CONFIG_PASSPHRASE=...", "a passphrase of your choice, which encrypts the cluster's secrets"),
        ("pulumi stack init dev", ""),
        (f"rayform check {_SPEC}", "after you have edited it"),
        ("rayform doctor", "checks your tools, credentials and quotas"),
        ("pulumi up", "returns when the cluster is ready"),
        ("rayform submit -- ray status", "runs a first job"),
        ("pulumi destroy", "removes the cluster"),
    ]


def _imported(ray_yaml: Path) -> tuple[str, list[str]]:
    """The Ray file as a spec with a place for results, and the remarks."""
    spec, remarks = import_file(ray_yaml, check_offline)
    with_storage = f"{spec}storage: true\n"
    try:
        load_spec(Document(yaml.safe_load(with_storage)), check_offline)
    except SpecError as error:
        if refusal := next((each for each in error.findings if each.key == ("storage",)), None):
            return spec, [*remarks, f"storage is off, as {refusal.message}"]
    return with_storage, remarks


def _project_files(name: str, spec: str) -> dict[str, str]:
    # With no toolchain, Pulumi picks one from any uv.lock or poetry.lock in a folder above the project.
    project = {"name": name, "runtime": {"name": "python", "options": {"toolchain": "pip", "virtualenv": ".venv"}}}
    data = yaml.safe_load(spec)
    (provider_config,) = (target.provider_config(data[key] or {}) for key, target in TARGETS.items() if key in data)
    stack = yaml.safe_dump({"config": {"rayform:spec": _SPEC} | provider_config})
    origin = json.loads(distribution("rayform").read_text("direct_url.json") or "{}")
    requirements = [
        requirement(origin),
        "# A new cluster gets this Ray, unless the spec chooses another.",
        f"ray[default]=={version('ray')}",
    ]
    return {
        "Pulumi.yaml": yaml.safe_dump(project),
        "Pulumi.dev.yaml": stack,
        "Pulumi.prod.yaml": stack,
        "__main__.py": "from rayform.stack import run\n\nrun()\n",
        "requirements.txt": "\n".join([*requirements, ""]),
        _SPEC: f"# yaml-language-server: $schema={_SCHEMA}\n{spec}",
        _SCHEMA: json.dumps(json_schema(), indent=2) + "\n",
        **{f".github/workflows/{each.name}": each.read_text() for each in (_TEMPLATES / "workflows").iterdir()},
    }


def requirement(origin: Mapping[str, Any]) -> str:
    """Names rayform for requirements.txt, from PEP 610's record of where this copy came from."""
    if not origin:
        return f"rayform=={version('rayform')}"
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"rayform @ {url}" + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else "")
