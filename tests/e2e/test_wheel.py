"""A wheel, installed away from the checkout. Its dependencies come from this environment, as there is no network."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.paths import REPOSITORY
from tests.rig.project import Project
from tests.rig.releases import venv_with

pytestmark = [pytest.mark.local, pytest.mark.extended]


def test_the_wheel_runs_the_demo_and_a_project_from_its_init_comes_up_and_runs_a_job(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=REPOSITORY, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    venv = venv_with(tmp_path / "venv")
    install = [Path(sys.prefix, "bin/uv"), "pip", "install", "--offline", "--no-deps", "--python", venv, wheel]
    subprocess.run(install, check=True)

    project = Project(tmp_path, tmp_path / "state", "dev", {"PATH": f"{venv}/bin:{sys.prefix}/bin:/usr/bin:/bin"})
    assert "Nodes left: 0" in project.run("rayform", "demo")
    project.run("rayform", "init", tmp_path / "new")
    project.folder = tmp_path / "new"
    assert (project.folder / "requirements.txt").read_text().startswith(f"rayform @ {wheel.as_uri()}\n")
    (project.folder / ".venv").symlink_to(venv)
    project.init()
    try:
        project.up()
        assert json.loads(project.run("rayform", "status", "--json"))["groups"]["cpu"]["alive"] == 1
        where = project.run("rayform", "submit", "python", "-c", "import rayform; print(rayform.__file__)")
        assert "/site-packages/rayform/__init__.py" in where
    finally:
        project.destroy()
