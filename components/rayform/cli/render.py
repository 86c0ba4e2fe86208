"""`rayform render`."""

from pathlib import Path
from typing import Any

from rayform.checks import checked_spec
from rayform.project import Project
from rayform.render.names import cluster_name
from rayform.spec import Document
from rayform.spec.yaml_file import read_yaml
from rayform.targets import config_module


def render_spec(path: Path, stack: str | None) -> str:
    document, project = Document.read(path), Project.around(path)
    if stack:
        stack_file = Path(f"Pulumi.{stack}.yaml")
        document = document.overridden(_overrides(stack_file), f"{stack_file} (rayform:overrides)")
    spec, contents = checked_spec(document, project)
    cluster = cluster_name(spec.name, stack or "example")
    return config_module(spec.target).render(spec, cluster, contents)


def _overrides(stack_file: Path) -> Any:
    value, _ = read_yaml(stack_file)
    for key in ("config", "rayform:overrides"):
        value = value.get(key) if isinstance(value, dict) else None
    return value or {}
