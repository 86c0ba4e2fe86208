"""`rayform render`."""

from pathlib import Path
from typing import Any

from rayform.render.config import launcher_ray_version, ray_config
from rayform.render.names import cluster_name
from rayform.render.yaml_text import config_to_yaml
from rayform.spec import Document, load_spec
from rayform.spec.yaml_file import read_yaml
from rayform.targets import check_offline, config_module


def render_spec(path: Path, stack: str | None) -> str:
    document = Document.read(path)
    if stack:
        stack_file = Path(f"Pulumi.{stack}.yaml")
        document = document.overridden(_overrides(stack_file), f"{stack_file} (rayform:overrides)")
    spec = load_spec(document, check_offline)
    cluster = cluster_name(spec.name, stack or "example")
    target = config_module(spec.target).example(spec, cluster)
    return config_to_yaml(ray_config(spec, cluster, target, launcher_ray_version()))


def _overrides(stack_file: Path) -> Any:
    value, _ = read_yaml(stack_file)
    for key in ("config", "rayform:overrides"):
        value = value.get(key) if isinstance(value, dict) else None
    return value or {}
