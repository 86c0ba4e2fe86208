"""The venv on top of the container's Python."""

from __future__ import annotations

import fcntl
import json
import os
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
import time
import venv
from pathlib import Path

from ..software import venvs
from . import run_folder
from .run_folder import RUN, SETTINGS, JobError


def path() -> Path | None:
    return Path((RUN / "venv").read_text()) if (RUN / "venv").exists() else None


def activate() -> None:
    if folder := path():
        os.environ |= {"VIRTUAL_ENV": str(folder), "PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}


def run_commands(commands: list[str], log: Path) -> None:
    for command in commands:
        with log.open("ab") as output:
            process = subprocess.Popen(["bash", "-eo", "pipefail", "-c", command], stdout=output, stderr=output)
        while process.poll() is None:
            run_folder.names()  # raises when the job is ending
            time.sleep(0.2)
        if status := process.returncode:
            tail = log.read_text(errors="replace")[-600:]
            raise JobError(f"the setup command `{command[:120]}` exited with {status}: {tail}")


def build(folder: Path) -> None:
    """Makes the venv and installs into it, on the head. It holds a lock, as another job may build the same one."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".rayform-lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        if not (folder / "pyvenv.cfg").exists():
            _create(folder)
        done, recipe = folder / ".rayform-done", json.dumps([SETTINGS.requirements, SETTINGS.venv_setup])
        if done.exists() and done.read_text() == recipe:
            return
        run_commands([*_install(folder, SETTINGS.requirements), *SETTINGS.venv_setup], RUN / "venv.log")
        done.write_text(recipe)


def build_on_top_of(base: Path, folder: Path, requirements: dict[str, list[str]]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    venvs.create(folder, base / "bin/python", on_top_of_it=True)
    _add_commands(folder)
    run_commands(_install(folder, requirements), RUN / "venv.log")


def _install(folder: Path, requirements: dict[str, list[str]]) -> list[str]:
    for suffix, lines in requirements.items():
        (RUN / f"packages.{suffix}").write_text("\n".join(lines))
    files = ["-r", str(RUN / "packages.txt"), "-c", str(RUN / "packages.constraints")]
    return [shlex.join([str(folder / "bin/python"), "-m", "pip", "install", *files])] if requirements["txt"] else []


def _create(folder: Path) -> None:
    venv.create(folder, system_site_packages=True, symlinks=True)
    # If the container's Python is itself a venv, its packages are not the system's.
    packages = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": str(folder)}))
    (packages / "rayform-base.pth").write_text(
        "".join(f"import site; site.addsitedir({each!r})\n" for each in site.getsitepackages() if sys.prefix in each)
    )
    _add_commands(folder)


def _add_commands(folder: Path) -> None:
    """The container's own would run on the container's Python."""
    for name, module in (("pip", "pip"), ("ray", "ray.scripts.scripts")):
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec "$(dirname "$0")/python" -m {module} "$@"\n')
        (folder / "bin" / name).chmod(0o755)
