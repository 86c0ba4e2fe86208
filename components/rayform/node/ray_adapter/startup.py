"""Keeps each job in one environment. Every venv on a node has a copy, which Python runs whenever it starts.

Ray's daemons run from a venv that holds nothing else. A driver marks its job with the number of its own environment.
When the raylet starts a worker process for that job, this module moves the process into the same one.

It imports as little as it can, and runs on Python 3.8.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping
    from typing import Any

ENVIRONMENT = "RAYFORM_ENVIRONMENT"
"""The number of the environment that a process is in."""
RECORDS = "RAYFORM_ENVIRONMENTS"
"""The folder with a record of each environment, and with the file `current`."""
DAEMON = "RAYFORM_DAEMON"
"""Marks a process that starts no job of the user's, so that only its own node needs its environment."""

_CONTEXT = "--serialized-runtime-env-context="
_USUAL_CONTEXT = ("env_vars", "py_executable")


def read_record(folder: str, number: str) -> dict[str, Any]:
    import json

    with open(f"{folder}/{number}.json") as file:
        record: dict[str, Any] = json.load(file)
    return record


def current(folder: str) -> str:
    with open(f"{folder}/current") as file:
        return file.read()


def enter(record: dict[str, Any], variables: MutableMapping[str, str]) -> None:
    variables.update(record["variables"])
    variables["PATH"] = f"{record['path']}:{variables.get('PATH', os.defpath)}"


def leave(variables: MutableMapping[str, str]) -> None:
    """Takes out all that `enter` has put in."""
    record = read_record(variables[RECORDS], variables[ENVIRONMENT])
    for name in record["variables"]:
        variables.pop(name, None)
    variables.update(record["hidden"])
    variables["PATH"] = variables["PATH"].replace(f"{record['path']}:", "")


def in_rays_venv(folder: str) -> None:
    """It also runs in the copies of that venv which Ray makes for a job's own `pip` packages."""
    import site

    program = _program()
    context = _context() if program == "setup_worker.py" else {}
    if (context or program == "default_worker.py") and DAEMON in os.environ:
        _move(folder, context.get("env_vars", {}).get(ENVIRONMENT) or current(folder))
    record = read_record(folder, os.environ.get(ENVIRONMENT) or current(folder))  # Ray may pass no variable on.
    if program == "default_worker.py" and sys.prefix == record["rays_venv"]:
        os.execv(record["python"], [record["python"], *sys.argv])
    if _asks_for_nothing_else(context):  # setup_worker.py would import all of Ray just to start the worker.
        rest = [word for word in sys.argv[1:] if not word.startswith((_CONTEXT, "--language="))]
        os.execv(record["python"], [record["python"], *rest])
    for packages in record["packages"]:
        site.addsitedir(packages)


def in_an_environment() -> None:
    if ENVIRONMENT in os.environ and DAEMON not in os.environ and _program() != "default_worker.py":
        sys.meta_path[:] = [_JobMarker, *(each for each in sys.meta_path if each is not _JobMarker)]


def _program() -> str:
    return os.path.basename(sys.argv[0]) if sys.argv else ""


def _context() -> dict[str, Any]:
    import json

    return next((json.loads(word[len(_CONTEXT) :]) for word in sys.argv if word.startswith(_CONTEXT)), {})


def _asks_for_nothing_else(context: dict[str, Any]) -> bool:
    return (
        list(context.get("env_vars", ())) == [ENVIRONMENT]
        and context["py_executable"] == sys.executable
        and "--language=PYTHON" in sys.argv
        and not any(value for key, value in context.items() if key not in _USUAL_CONTEXT)
    )


def _move(folder: str, number: str) -> None:
    if "RAY_JOB_ID" in os.environ or _program() == "setup_worker.py":  # A spare worker waits for no job in particular.
        del os.environ[DAEMON]
    if number == os.environ[ENVIRONMENT]:
        return
    try:
        record = read_record(folder, number)
    except FileNotFoundError:
        # Python would print an exception and go on, in the wrong environment.
        print(f"rayform: this job's environment, number {number}, is not on this node", file=sys.stderr, flush=True)
        os._exit(1)
    leave(os.environ)
    enter(record, os.environ)


class _JobMarker:
    """Waits for Ray's JobConfig to be imported. Ray's own hook would not cover Ray Client."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if name != "ray.job_config":
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        run = spec.loader.exec_module

        def run_and_mark(module: Any) -> None:
            run(module)
            _mark_jobs(module.JobConfig, os.environ.get(ENVIRONMENT, ""))

        spec.loader.exec_module = run_and_mark
        return spec


def _mark_jobs(job_config: Any, number: str) -> None:
    serialize = job_config._serialize

    def with_the_number(config: Any) -> Any:
        given = dict(config.runtime_env or {})
        config.set_runtime_env({**given, "env_vars": {**(given.get("env_vars") or {}), ENVIRONMENT: number}})
        return serialize(config)

    job_config._serialize = with_the_number
