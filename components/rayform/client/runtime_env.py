"""Puts a job's runtime environment together from the options of `rayform submit`."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rayform.core.errors import LaunchError
from rayform.project.requirements import flatten
from rayform.spec.findings import did_you_mean
from rayform.spec.yaml_file import read_yaml, resolve_scalars

_RAYS_KEYS = (
    *("working_dir", "excludes", "py_modules", "py_executable", "pip", "uv", "conda", "env_vars", "config"),
    *("container", "image_uri", "worker_process_setup_hook", "java_jars", "nsight", "rocprof_sys", "unitrace"),
)


def runtime_env(given: str | None, working_dir: Path | None, pip: Sequence[str], env: Sequence[str]) -> dict[str, Any]:
    """`given` is a file's path or JSON. The other arguments add to it."""
    result = _read(given) if given else {}
    if working_dir:
        result["working_dir"] = str(working_dir)
    if env:
        result["env_vars"] = {**result.get("env_vars", {}), **dict(map(_variable, env))}
    if pip or isinstance(result.get("pip"), str):
        installer = "uv" if "uv" in result else "pip"
        settings = result.get(installer, {})
        settings = settings if isinstance(settings, dict) else {"packages": settings}
        listed = settings.get("packages", [])
        if not isinstance(listed, list | str):
            raise LaunchError(f"in --runtime-env, {installer} must be a list of packages, or a requirements file")
        added = [
            line for each in ([listed] if isinstance(listed, str) else listed) + list(pip) for line in _lines(each)
        ]
        result[installer] = settings | {"packages": added}
    return result


def _read(given: str) -> dict[str, Any]:
    if given.lstrip().startswith("{"):
        try:
            data = json.loads(given, parse_float=str)
        except ValueError as error:
            raise LaunchError(f"--runtime-env is not valid JSON: {error}") from None
    else:
        data, _ = read_yaml(Path(given))
    if not isinstance(data, dict):
        raise LaunchError(
            f"{given} is not a runtime environment, which is a mapping with keys such as pip and env_vars"
        )
    # Ray takes an unknown key for a plugin's, and ignores it.
    for key in data.keys() - set(_RAYS_KEYS):
        if hint := did_you_mean(key, _RAYS_KEYS):
            raise LaunchError(f"--runtime-env has the unknown key {key}; {hint}")
    result = {key: resolve_scalars(value) for key, value in data.items() if value is not None}
    if (variables := data.get("env_vars")) is not None:
        if not isinstance(variables, dict) or any(isinstance(each, dict | list) for each in variables.values()):
            raise LaunchError("in --runtime-env, env_vars must map each name to a text")
        result["env_vars"] = {name: _as_typed(value) for name, value in variables.items()}
    return result


def _as_typed(value: object) -> str:
    return "" if value is None else str(value) if isinstance(value, str) else json.dumps(value)


def _variable(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not has_value and name not in os.environ:
        raise LaunchError(f"--env {name}: there is no such variable here; set it, or write {name}=VALUE")
    return name, value if has_value else os.environ[name]


def _lines(package: str) -> list[str]:
    if not str(package).endswith(".txt") or "://" in package:
        return [package]
    try:
        lines = flatten(Path(package).parent, Path(package).name)
    except ValueError as error:
        raise LaunchError(str(error)) from None
    if lines["constraints"]:
        raise LaunchError(f"{package} has constraints, which Ray does not take for one job; use software.requirements")
    return lines["txt"]
