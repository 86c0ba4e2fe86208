"""Makes and copies venvs. A Slurm job uses this too."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from .. import atomic

_STARTUP = Path(__file__).parents[1] / "ray_adapter/startup.py"
_FACTS = (
    "import json, site, sys, sysconfig;"
    "user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else [];"
    "print(json.dumps([site.getsitepackages(), user, sysconfig.get_path('scripts'), sys.prefix != sys.base_prefix]))"
)
_RAYS_COMMAND = (
    "import atexit, gc, os, runpy\n"
    "atexit.register(gc.freeze)\n"  # See quick_exit.py.
    "runpy.run_module(os.environ.get('RAYFORM_RAY_MODULE', 'ray.scripts.scripts'), run_name='__main__')\n"
)


def site_packages(venv: Path) -> Path:
    return next(venv.glob("lib/python*/site-packages"))


def visible_packages(python: str | Path) -> list[str]:
    """The folders in which this Python finds packages, best first."""
    own, user, _, _ = json.loads(_output(python, "-c", _FACTS))
    return [*own[:1], *user, *own[1:]]


def create(venv: Path, python: str | Path, on_top_of_it: bool) -> None:
    """With `on_top_of_it`, the venv sees that Python's packages and commands, behind its own."""
    packages, _, scripts, is_venv = json.loads(_output(python, "-c", _FACTS)) if on_top_of_it else ([], [], "", False)
    _output(python, "-m", "venv", "--without-pip", *["--system-site-packages"] * (on_top_of_it and not is_venv), venv)
    if is_venv:
        lines = "".join(f"import site; site.addsitedir({each!r})\n" for each in packages)
        (site_packages(venv) / "zz-rayform-base.pth").write_text(lines)
    if on_top_of_it:
        _wrap_commands(Path(scripts), venv / "base-bin")
    add_startup(venv)


def add_startup(venv: Path, call: str = "in_an_environment()") -> None:
    folder = site_packages(venv)
    atomic.write_text(folder / "rayform_startup.py", _STARTUP.read_text())
    atomic.write_text(folder / "rayform-startup.pth", f"import rayform_startup; rayform_startup.{call}\n")
    for name in ("rayform_startup.py", "rayform-startup.pth"):
        (folder / name).chmod(0o644)


def create_for_ray(venv: Path, python: str | Path, records: Path) -> None:
    """Makes the venv that Ray's daemons run from. It takes its packages from the environment that a process is in."""
    if not (venv / "command").exists():
        _output(python, "-m", "venv", "--without-pip", venv)
    add_startup(venv, f"in_rays_venv({str(records)!a})")
    # In a folder of its own, as a script's folder comes first on sys.path.
    (venv / "command").mkdir(exist_ok=True)
    atomic.write_text(venv / "command/main.py", _RAYS_COMMAND)


def copy(source: Path, venv: Path, without: str) -> None:
    """The two share their files through hard links. Installers replace a file and never write into it."""
    shutil.copytree(source, venv, symlinks=True, copy_function=os.link, ignore=shutil.ignore_patterns(without))
    move_scripts(source, venv)


def move_scripts(source: Path, venv: Path) -> None:
    """Makes the scripts that have come from `source` name their new venv."""
    old, new = os.fsencode(source), os.fsencode(venv)
    for script in (venv / "bin").iterdir():
        if not script.is_symlink() and _is_script(script) and old in (text := script.read_bytes()):
            mode = script.stat().st_mode
            script.unlink()
            script.write_bytes(text.replace(old, new))
            script.chmod(mode)


def _is_script(path: Path) -> bool:
    return path.is_file() and (path.name.startswith("activate") or _start_of(path).startswith(b"#!"))


def _wrap_commands(scripts: Path, folder: Path) -> None:
    """A command such as torchrun names the Python that it was installed for, which lacks the venv's packages."""
    folder.mkdir()
    for script in scripts.iterdir() if scripts.is_dir() else ():
        if script.is_file() and not script.name.startswith(("conda", "mamba")) and _runs_on_python(script):
            wrapper = folder / script.name
            wrapper.write_text(f'#!/bin/sh\nexec "${{0%/*}}/../bin/python" {shlex.quote(str(script))} "$@"\n')
            wrapper.chmod(0o755)


def _runs_on_python(script: Path) -> bool:
    first, _, rest = _start_of(script).partition(b"\n")
    return first.startswith(b"#!") and (b"python" in first or rest.startswith(b"'''exec'"))


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(512)
    except PermissionError:
        return b""


def _output(*words: str | Path) -> str:
    return subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True, cwd="/").stdout
