import shlex
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ray.autoscaler._private.command_runner import _with_interactive
from ray.autoscaler._private.docker import with_docker_exec

from rayform.core.versions import launcher_ray_version
from rayform.node.software.recipe import Recipe
from rayform.render.node_commands import quote
from tests.rig.paths import REPOSITORY
from tests.specs import SHIPPED, config_of, problems_of

RAY = launcher_ray_version()


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_a_shipped_spec_is_short(path):
    assert len([line for line in path.read_text().splitlines() if not line.lstrip().startswith("#")]) <= 30


@given(st.lists(st.sampled_from([*" '\"$`\\\n!*;é", "~/", ">=", "a"])).map("".join))
def test_text_survives_rays_way_into_a_container(text):
    inner = " ".join(_with_interactive(f"printf %s {quote(text)}".replace("~/", "/home/ray/")))
    (command,) = with_docker_exec([inner], "ray", "docker")
    innermost = shlex.split(shlex.split(command)[-1])[-1].split("&&", 1)[1]
    assert subprocess.check_output(["bash", "-c", innermost], text=True) == text


def test_settings_for_all_nodes_and_for_a_group_add_up():
    config = config_of(
        software={"setup": "all", "env": {"A": "1", "B": "1"}, "apt": "git"},
        workers={"cpu": {"setup": "own", "env": {"B": "2"}, "apt": "htop"}},
    )
    own = Recipe.from_data(config["metadata"]["rayform"]["software"]["recipe"]).of("cpu")
    assert (own.setup, own.apt, own.variables["A"], own.variables["B"]) == (["all", "own"], ["git", "htop"], "1", "2")


def test_the_head_resolves_a_groups_packages_for_each_of_its_processors():
    config = config_of(workers={"cpu": {"machine": ["c7g.large", "c5.large"]}})
    groups = config["metadata"]["rayform"]["software"]["recipe"]["groups"]
    assert [groups[name]["architectures"] for name in ("head", "cpu")] == [["x86_64"], ["aarch64", "x86_64"]]


def test_host_setup_runs_outside_the_container_and_before_docker():
    (commands,) = config_of(software={"image": "own:1"}, head={"host_setup": "modprobe x"})["initialization_commands"]
    assert commands.index("software.sh host head") < commands.index("docker.sh")


def test_container_options():
    own = {"machine": "g4dn.xlarge", "image": "own:1", "object_store_gb": 8, "run_options": "--cap-add SYS_PTRACE"}
    config = config_of(software={"image": "base:1"}, workers={"cpu": own})
    node_type = config["available_node_types"]["cpu"]
    options = ["--shm-size=10240m", "--gpus all", "--cap-add SYS_PTRACE"]
    assert node_type["docker"] == {"worker_image": "own:1", "worker_run_options": options}
    assert node_type["resources"]["memory"] == 8 * 2**30
    assert config["docker"]["image"] == "base:1"


def test_placement_groups_and_reservations():
    own = {"machine": ["c5.large", "c5a.large"], "placement_group": True, "capacity_reservation": "cr-0000000a"}
    _, first, second = (
        each["node_config"] for each in config_of(workers={"cpu": own})["available_node_types"].values()
    )
    assert first["Placement"] == second["Placement"]
    assert len({*first["SubnetIds"], *second["SubnetIds"]}) == 1
    assert ["CapacityReservationSpecification" in each for each in (first, second)] == [True, False]


@pytest.mark.parametrize(
    ("image", "cause", "tag"),
    [
        ("rayproject/ray-ml:latest-gpu", "no longer built", f"{RAY}-py311-gpu"),
        ("rayproject/ray", "floats", f"{RAY}-py311-cpu"),
        ("docker.io/rayproject/ray:nightly-py311-cu128", "floats", f"{RAY}-py311-cu128"),
        (f"rayproject/ray:{RAY}-py312-gpu", "holds Python 3.12", f"{RAY}-py311-gpu"),
        (f"rayproject/ray:{RAY}", "does not name its Python", f"{RAY}-py311-cpu"),
    ],
)
def test_a_wrong_ray_image_is_refused_with_the_tag_to_use(image, cause, tag):
    (problem,) = problems_of(software={"image": image, "python": "3.11"})
    assert cause in problem
    assert problem.endswith(f"use rayproject/ray:{tag}")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"workers": {"cpu": {"image": "own:1"}}}, "software.image: Ray runs all nodes in containers or none"),
        ({"software": {"run_options": "--init"}}, "has no effect without a container"),
        ({"software": {"pip": ["Ray[data]==2.9.0"]}}, "nodes can have the releases from 2.52.0 to"),
        ({"software": {"pip": ["./wheels/a.whl"]}}, "is not a requirement"),
        ({"software": {"index": "https://me:hunter2@example.com"}}, "has credentials in a URL"),
        ({"software": {"env": {"PATH": "/a:$PATH"}}}, "values are not expanded"),
        ({"head": {"spot": True}}, "set head.allow_spot: true"),
        ({"head": {"machine": ["c5.large", "c5a.large"]}}, "only workers have a fallback"),
        ({"workers": {"cpu": {"spot": True, "capacity_reservation": "cr-0000000a"}}}, "holds on-demand machines"),
        ({"files": {"src": "examples"}}, "'src' is not a place on the node"),
        ({"files": {"~/src": "/etc"}}, "would differ from machine to machine"),
        ({"files": {"~/src": "nowhere"}}, "nowhere does not exist in the project"),
    ],
)
def test_one_mistake_gives_one_message(changes, message):
    (problem,) = problems_of(**changes)
    assert message in problem
    assert "hunter2" not in problem


def test_a_spot_head_can_be_asked_for_by_name():
    head = config_of(head={"spot": True, "allow_spot": True})["available_node_types"]["head"]
    assert head["node_config"]["InstanceMarketOptions"]["MarketType"] == "spot"


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        ({}, None),
        ({"set_up": False}, "set-up did not finish"),
        ({"ray": "2.9.0"}, "has Ray 2.9.0, but the cluster needs 2.61.0"),
        ({"python": "3.11.8"}, "has Python 3.11.8, but the cluster needs 3.11.9"),
        ({"gpus": 1}, "has 2 GPU(s), but 1 are visible"),
    ],
)
def test_a_node_checks_itself(tmp_path, node, reason):
    node = {"set_up": True, "ray": "2.61.0", "python": "3.11.9", "gpus": 2} | node
    for folder in (".rayform", ".rayform-node/pins"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / ".rayform/gpus").write_text("2\n")
    (tmp_path / "ray").mkdir()
    (tmp_path / "ray/__init__.py").touch()
    (tmp_path / "ray/_version.py").write_text(f"version = {node['ray']!r}")
    (tmp_path / ".rayform/env.sh").write_text(
        "RAYFORM_GROUP=gpu RAYFORM_RAY=2.61.0 RAYFORM_PYTHON_VERSION=3.11.9\n"
        f"python() {{ [[ $* == *platform* ]] && echo {node['python']} || PYTHONPATH=~ {sys.executable} $*; }}\n"
        f"nvidia-smi() {{ printf '{'GPU n: T4@' * node['gpus']}' | tr @ '\\n'; }}\n"
    )
    if node["set_up"]:
        (tmp_path / ".rayform/set-up").touch()
    script = REPOSITORY / "components/rayform/node/setup/check.sh"
    result = subprocess.run(
        ["bash", script], env={"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}, capture_output=True, text=True
    )
    assert result.returncode == bool(reason)
    assert not reason or ("RAYFORM-FAILURE gpu " in result.stdout and reason in result.stdout)
