"""Which Ray and Python the nodes get, and the user's project as a source of both."""

import pytest

from rayform.core.versions import launcher_ray_version
from tests.rig.wheels import write_project
from tests.specs import AWS, LOCAL, SLURM, checked, config_of, problems_of

pytestmark = pytest.mark.software

RAY = launcher_ray_version()
LOCK = """
version = 1
[[package]]
name = "app"
source = {editable = "."}
metadata.requires-dist = [{name = "ray", specifier = ">=2.50"}]
[[package]]
name = "ray"
version = "2.60.1"
source = {registry = "https://example.com/simple"}
resolution-markers = ["python_full_version < '3.11'"]
[[package]]
name = "ray"
version = "2.56.0"
source = {registry = "https://example.com/simple"}
resolution-markers = ["python_full_version >= '3.11'"]
"""
NEEDS_RAY = 'dependencies = ["ray>=2.50"]\n'


def versions(root, **software):
    chosen = checked(AWS, {"software": software}, root)[1].versions
    return chosen.ray, chosen.python


@pytest.mark.parametrize(
    ("software", "chosen"),
    [
        ({}, (RAY, "3.11")),
        ({"ray": "2.55"}, ("2.55.1", "3.11")),
        ({"ray": "2.52.0", "python": "3.10"}, ("2.52.0", "3.10")),
        ({"pip": "Ray[data]==2.54.0"}, ("2.54.0", "3.11")),
        ({"pip": "ray>=2.55", "python": "3.10"}, ("2.60.1", "3.10")),
        ({"pip": ["ray==2.53.0; python_version < '3.11'", "ray<2.58"]}, ("2.57.1", "3.11")),
        ({"image": "rayproject/ray:2.58.0-py312-gpu", "ray": "2.58"}, ("2.58.0", "3.12")),
        ({"image": "own:1", "ray": "2.58.1"}, ("2.58.1", "")),
    ],
)
def test_the_key_a_pin_or_a_tag_chooses(tmp_path, software, chosen):
    assert versions(tmp_path, **software) == chosen


@pytest.mark.parametrize(
    ("software", "message"),
    [
        ({"ray": "2.55", "pip": "ray==2.56.0"}, "software.pip[0]: asks for ray==2.56.0, but software.ray asks for"),
        ({"image": "rayproject/ray:2.58.0-py311", "pip": "ray<2.58"}, "but software.image asks for ray==2.58.0"),
        ({"ray": "2.51"}, "nodes can have the releases from 2.52.0 to"),
        ({"ray": "9.0"}, f"to {RAY}"),
        ({"python": "3.10"}, f"software.python: Ray {RAY} has no wheel for Python 3.10; use Ray 2.60.1"),
        ({"python": "3.14", "ray": "2.53"}, "Ray 2.53.0 has no wheel for Python 3.14"),
        ({"pip": "ray @ https://example.com/ray.whl"}, "its version is not known"),
        ({"requirements": "environment.yml"}, "python -m pip list --format=freeze > requirements.txt"),
        ({"requirements": "app/poetry.lock"}, "`uvx migrate-to-uv` in its folder, and set software.project to app"),
    ],
)
def test_versions_that_cannot_work_are_one_error_at_preview(software, message):
    (problem,) = problems_of(software=software)
    assert message in problem


def test_a_slurm_job_cannot_choose_its_ray():
    assert "which a Slurm job needs" in problems_of(SLURM, slurm={"venv": "/v"}, software={"pip": "ray==2.55.0"})[0]


def test_the_config_has_no_key_that_an_older_head_would_refuse():
    assert ["auth_mode" in config_of(software={"ray": ray}) for ray in ("2.60", RAY)] == [False, True]


@pytest.mark.parametrize(
    ("table", "files", "software", "chosen"),
    [
        (NEEDS_RAY + 'requires-python = ">=3.10"', {"uv.lock": LOCK}, {}, ("2.56.0", "3.11")),
        (NEEDS_RAY, {"uv.lock": LOCK, ".python-version": "\ufeff# ours\r\n3.10\r\n"}, {}, ("2.60.1", "3.10")),
        (NEEDS_RAY, {"uv.lock": LOCK, ".python-version": "3.12"}, {"python": "3.10"}, ("2.60.1", "3.10")),
        ('dependencies = ["ray~=2.55.0"]\nrequires-python = ">=3.12.4"', {}, {}, ("2.55.1", "3.12")),
    ],
)
def test_ray_and_python_follow_from_the_project(tmp_path, table, files, software, chosen):
    write_project(tmp_path, "app", table)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert versions(tmp_path, project=".", **software) == chosen


@pytest.mark.parametrize(
    ("table", "files", "software", "message"),
    [
        (NEEDS_RAY, {"uv.lock": LOCK}, {"ray": "2.55"}, "asks for ray==2.56.0, but software.ray"),
        ('dependencies = ["ray>=2.50", "six"]', {"uv.lock": LOCK}, {}, "does not have six yet; run `uv lock`"),
        ('dependencies = ["ray>=2.55"]', {"uv.lock": LOCK}, {}, "does not have ray>=2.55 yet"),
        ('requires-python = ">=3.12"', {}, {"python": "3.11"}, "needs Python >=3.12, but the nodes have 3.11"),
        ("optional-dependencies.gpu = []", {}, {"project": {"path": ".", "extras": "gpus"}}, "did you mean gpu?"),
        ("[tool.uv.sources]\nlib = {path = '../lib'}", {}, {}, "depends on ../lib, which is outside it"),
        ("[[tool.uv.index]]\nurl = 'https://me:hunter2@example.com'", {}, {}, "has credentials in a URL"),
        ("", {"poetry.lock": ""}, {}, "uvx migrate-to-uv"),
        ("dependencies = 3", {}, {}, "has a wrong or missing key"),
        ("= 3", {}, {}, "pyproject.toml is not valid TOML"),
        ("", {}, {"project": "nowhere"}, "nowhere/pyproject.toml cannot be read"),
    ],
)
def test_a_project_that_would_fail_on_a_node_fails_at_preview(tmp_path, table, files, software, message):
    write_project(tmp_path, "app", table)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (problem,) = problems_of(root=tmp_path, software={"project": "."} | software)
    assert message in problem
    assert "hunter2" not in problem


def test_a_local_cluster_has_the_launchers_python(tmp_path):
    write_project(tmp_path, "app", 'requires-python = "==3.10.*"')
    assert "needs Python ==3.10.*" in problems_of(LOCAL, root=tmp_path, software={"project": "."})[0]
