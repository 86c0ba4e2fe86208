"""A head's set-up with real uv, in a home folder of its own and with no Ray running."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rayform.launch.request import LaunchRequest, Secrets
from rayform.launch.workspace import Workspace
from rayform.node.software.recipe import Plan
from tests.rig.paths import DOWNLOADS
from tests.rig.wheels import BUILD_SYSTEM, write_project, write_wheel
from tests.specs import LOCAL, config_of

pytestmark = pytest.mark.software


class Head:
    def __init__(self, folder):
        self.home, self.project, self.wheels = folder / "node's home", folder / "project", folder / "wheels"
        for each in (self.home, self.project, self.wheels):
            each.mkdir()
        for name, version in [("alpha", "1.0"), ("alpha", "2.0"), ("beta", "1.0"), ("gamma", "1.0")]:
            write_wheel(self.wheels, name, version)
        self.variables = {
            "HOME": str(self.home),
            "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
            "RAYFORM_PYTHON": sys.executable,
            "UV_FIND_LINKS": str(self.wheels),
            "UV_OFFLINE": "1",
            "UV_CACHE_DIR": str(folder / "cache"),
            "HIDDEN": "the machine's",
        }

    def shell(self, command, **variables):
        script = f"[ ! -e ~/.rayform/env.sh ] || . ~/.rayform/env.sh; {command}"
        result = subprocess.run(
            ["bash", "-c", script], env=self.variables | variables, cwd=self.home, capture_output=True, text=True
        )
        return (result.stdout + result.stderr).strip()

    def send(self, software, secrets=None, **changes):
        request = LaunchRequest(target="local", config=config_of(LOCAL, self.project, software=software, **changes))
        workspace = Workspace(request.cluster)
        workspace.write(request, Secrets(auth_token="", variables=secrets or {}))
        shutil.copytree(workspace.node, self.home / ".rayform-node", dirs_exist_ok=True)

    def step(self, name, update=""):
        return self.shell(f"bash ~/.rayform-node/software.sh {name} head", RAYFORM_UPDATE=update)

    def up(self, software, update="live", **changes):
        """Returns the failure, if there is one."""
        self.send(software, **changes)
        is_first = not (self.home / ".rayform/set-up").exists()
        output = self.step("set-up") if is_first else self.step("set-up", update)
        assert "Traceback" not in output, output
        if failure := re.search("RAYFORM-FAILURE (.*)", output):
            return failure[1]
        assert is_first or self.step("switch", update) == ""
        return None

    def versions(self, *names):
        found = "getattr(__import__(n), 'version') if __import__('importlib.util').util.find_spec(n) else '-'"
        return self.shell(f'python -c "print(*({found} for n in {names}))"').split()

    def plan(self):
        return Plan.read(self.home / ".rayform-node/pins/plan.json")


@pytest.fixture
def head(tmp_path, home, monkeypatch):
    head = Head(tmp_path)
    monkeypatch.chdir(head.project)
    return head


@pytest.fixture
def can_build(head, rig_available):
    shutil.copy(next((DOWNLOADS / "wheels").glob("flit_core*")), head.wheels)


def test_a_change_keeps_other_versions_and_what_setup_installed_and_leaves_the_old_venv_as_it_was(head):
    setup = ["uv pip install -q gamma && echo once >>~/ran"]
    assert head.up({"pip": ["alpha==1.0", "beta"], "setup": setup, "env": {"HIDDEN": "ours"}}) is None
    old = head.shell("echo $VIRTUAL_ENV")
    write_wheel(head.wheels, "beta", "2.0")
    write_wheel(head.wheels, "delta", "1.0")

    assert head.up({"pip": ["alpha==2.0", "beta", "delta"], "setup": ["echo first >>~/ran", *setup]}) is None
    assert head.versions("alpha", "beta", "gamma", "delta") == ["2.0", "1.0", "1.0", "1.0"]
    assert head.shell("cat ran; echo $HIDDEN").splitlines() == ["once", "first", "the machine's"]
    assert (
        head.shell(f'alpha-version; "{old}/bin/alpha-version"; head -3 "$(command -v gamma-version)"').count(old) == 0
    )
    assert head.shell(f'alpha-version; "{old}/bin/alpha-version"').split() == ["2.0", "1.0"]

    assert head.up({"pip": ["beta"], "setup": ["echo first >>~/ran", *setup]}) is None
    assert head.versions("alpha", "beta", "gamma") == ["-", "1.0", "1.0"]


def test_a_failure_changes_nothing_and_the_next_try_does_not_repeat_a_command_that_worked(head):
    head.up({"pip": "alpha==1.0"})
    assert "no-such" in head.up({"pip": "alpha==2.0"}, workers={"cpu": {"pip": "no-such"}}).removeprefix(
        "cpu resolving"
    )
    once = "mkdir clone && uv pip install -q gamma"
    assert head.up({"pip": "alpha==2.0", "setup": [once, "false"]}) == "head the setup command `false` exited with 1:"
    assert head.versions("alpha", "gamma") == ["1.0", "-"]
    assert head.up({"pip": "alpha==2.0", "setup": [once, "true"]}) is None
    assert head.versions("alpha", "gamma") == ["2.0", "1.0"]
    assert len(os.listdir(head.home / ".rayform/venvs")) == 2  # noqa: PTH208


def test_text_and_secrets_stay_text_and_only_the_owner_can_read_them(head):
    awkward = """a  b 'c' "d" $HOME `id` ~/x \\n!é"""
    head.up({"env": {"TEXT": awkward}, "secrets": ["TOKEN"]}, secrets={"TOKEN": "hunter2 $x"})
    assert head.shell('printf "%s\\n" "$TEXT" "$TOKEN"').splitlines() == [awkward, "hunter2 $x"]
    holding = [path for path in head.home.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    assert {path.stat().st_mode & 0o77 for path in holding} == {0}


def test_an_old_environment_gets_a_new_groups_own_part_and_keeps_its_shared_one(head):
    head.up({"pip": "alpha==1.0"})
    head.up({"pip": "alpha==2.0"}, workers={"new": {"max": 1, "pip": "beta"}})
    pins = [each.pins_here("new") for each in head.plan().environments.values()]
    assert pins == [["alpha==1.0", "beta==1.0"], ["alpha==2.0", "beta==1.0"]]


def test_an_environment_goes_when_no_job_and_no_shell_uses_it(head):
    def clean_up(in_jobs):
        code = f"from rayform_node.software.clean_up import *; remove_all_but(shorten_plan({in_jobs}))"
        assert head.shell(f'cd ~/.rayform-node && python -Bc "{code}"') == ""
        return sorted(path.stem for path in head.home.glob(".rayform/environments/*.json"))

    head.up({"pip": "alpha==1.0"})
    script = ". ~/.rayform/env.sh; echo; exec sleep 60"
    with subprocess.Popen(["bash", "-c", script], env=head.variables, stdout=subprocess.PIPE) as shell:
        shell.stdout.readline()
        head.up({"pip": "alpha==2.0"})
        head.up({"pip": "beta"})
        assert (clean_up(["2"]), clean_up([])) == (["1", "2", "3"], ["1", "3"])
        shell.kill()
    assert clean_up([]) == ["3"]
    assert len(list(head.home.glob(".rayform/venvs/*"))) == 1


@pytest.mark.usefixtures("can_build")
def test_a_project_gets_its_locked_versions_with_the_chosen_extras_and_groups(head):
    lists = (
        'dependencies = ["alpha"]\n[project.optional-dependencies]\nmore = ["beta"]\n'
        '[dependency-groups]\ndev = ["gamma"]\n'
    )
    write_project(head.project / "app", "app", lists + BUILD_SYSTEM, "version = 'first'")
    (head.project / "app/.gitignore").write_text("uv.lock\n")
    head.shell(f"uv lock -q --project {head.project}/app -P alpha==1.0")
    assert head.up({"project": {"path": "app", "extras": "more"}}) is None
    assert head.versions("alpha", "beta", "gamma", "app") == ["1.0", "1.0", "-", "first"]
    old = head.shell("echo $VIRTUAL_ENV")

    (head.project / "app/app/__init__.py").write_text("version = 'second'")
    assert head.up({"project": {"path": "app", "groups": "dev"}}) is None
    assert head.versions("alpha", "beta", "gamma", "app") == ["1.0", "-", "1.0", "second"]
    assert head.shell(f""" "{old}/bin/python" -c 'import app; print(app.version)' """) == "first"
    assert "alpha" in head.up({"project": "app", "pip": "alpha==2.0"})
    assert head.up({}) is None
    assert head.versions("alpha", "app") == ["-", "-"]


def test_a_project_with_no_lock_and_no_build_system_can_be_imported(head):
    write_project(head.project, "app", 'dependencies = ["alpha<2"]', "version = 'mine'")
    assert head.up({"project": "."}) is None
    assert head.versions("alpha", "app") == ["1.0", "mine"]


@pytest.mark.usefixtures("can_build")
def test_what_uv_export_writes_is_installed_also_as_powershell_saves_it(head):
    workspace = '[tool.uv.workspace]\nmembers = ["lib"]\n[tool.uv.sources]\nlib = {workspace = true}\n'
    write_project(head.project, "app", f'dependencies = ["alpha<2", "lib"]\n{workspace}{BUILD_SYSTEM}', "version = 'a'")
    write_project(head.project / "lib", "lib", BUILD_SYSTEM, "version = 'l'")
    exported = head.shell(f"cd {head.project} && uv export -q -o out.txt && cat out.txt")
    assert "-e ." in exported
    (head.project / "requirements.txt").write_text(exported, "utf-16", newline="\r\n")
    assert head.up({"requirements": "requirements.txt"}) is None
    assert head.versions("alpha", "app", "lib") == ["1.0", "a", "l"]


def test_a_hash_in_a_requirements_file_is_verified(head):
    right = hashlib.sha256((head.wheels / "alpha-1.0-py3-none-any.whl").read_bytes()).hexdigest()
    for name, checksum in (("wrong.txt", "0" * 64), ("right.txt", right)):
        (head.project / name).write_text(f"alpha==1.0 \\\n    --hash=sha256:{checksum}\n")
    assert "Hash mismatch" in head.up({"requirements": "wrong.txt"})
    assert head.up({"requirements": "right.txt"}) is None
