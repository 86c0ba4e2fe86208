"""What the daily commands decide before they reach a cluster."""

import json

import pytest

from rayform.client.runtime_env import runtime_env
from rayform.client.state import SavedCluster
from rayform.client.vm_cluster import VmCluster
from rayform.core.errors import LaunchError
from rayform.launch.head_tags import tags_for
from rayform.launch.request import LaunchRequest
from tests.cli.test_init import rayform
from tests.launch.fakes import SECRETS, FakeFleet, node
from tests.specs import LOCAL, config_of

pytestmark = pytest.mark.daily


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("submit --no-wait -- python x.py", "No such option"),
        ("submit -- --no-wait python x.py", "No such option"),
        ("ssh -L 80:localhost:80", "No such option"),
        ("slurm shell ray_configs/alps.yaml --nodes 2", "No such option"),
        ("submit --name ../x true", "letters, digits"),
        ("submit --name raylet.out true", "means something else"),
        ("forward 80000", "is not a port"),
        ("cp a b", "one path must be on this machine"),
        ("cp head:a storage:b", "one path must be on this machine"),
        ("cp s3://bucket/a b", "one path must be on this machine"),
    ],
)
def test_a_wrong_call_is_a_usage_error(line, cause):
    result = rayform(*line.split())
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr


def test_the_options_add_to_a_runtime_env_whose_variables_stay_as_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINE", "a=b")
    (tmp_path / "requirements.txt").write_bytes(b"\xef\xbb\xbfsix  # why\r\n")
    text = "pip: {packages: [a], pip_check: false}\r\nenv_vars: {PY: 3.10, ON: true, KEPT: '1', A: x}\r\n"
    (tmp_path / "env.yaml").write_text(text, "utf-8-sig")
    assert runtime_env("env.yaml", None, ["b>=1", "requirements.txt"], ["A=1=2", "MINE"]) == {
        "pip": {"packages": ["a", "b>=1", "six"], "pip_check": False},
        "env_vars": {"PY": "3.10", "ON": "true", "KEPT": "1", "A": "1=2", "MINE": "a=b"},
    }
    assert runtime_env('{"env_vars": {"PY": 3.10, "N": 1}}', None, [], []) == {"env_vars": {"PY": "3.10", "N": "1"}}


@pytest.mark.parametrize(
    ("given", "env", "cause"),
    [
        ('{"env_var": {}}', [], "did you mean env_vars"),
        ('{"env_vars": ["A"]}', [], "must map each name"),
        ('{"pip": 3}', [], "must be a list"),
        ("{pip}", [], "not valid JSON"),
        (None, ["NOT_SET_ANYWHERE"], "no such variable"),
    ],
)
def test_a_mistake_in_the_runtime_env_is_named(given, env, cause):
    with pytest.raises(LaunchError, match=cause):
        runtime_env(given, None, ["six"], env)


def test_files_and_projects_that_the_nodes_have_another_version_of(tmp_path, home):
    for name in ("src/a.py", "data/b.txt"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("one")

    def request():
        return LaunchRequest(
            target="local", config=config_of(LOCAL, tmp_path, files={"~/src": "src", "~/data": "data"})
        )

    def outdated(in_the_stack, on_the_head):
        fleet = FakeFleet(node("h", "head", **tags_for(on_the_head.metadata, "id")))
        return VmCluster(SavedCluster(in_the_stack.model_dump_json(), SECRETS), lambda *_: fleet).outdated(tmp_path)

    first = request()
    assert outdated(first, first) == {}
    (tmp_path / "src/a.py").write_text("two")
    assert outdated(first, first) == {"src": "has changed since the last `pulumi up`"}
    assert "did not finish" in outdated(request(), first)["src"]
    assert outdated(request(), request()) == {}


def test_a_cluster_is_chosen_by_its_components_name_or_its_own():
    def resources(name):
        parent = f"urn:pulumi:dev::shop::rayform:index:RayCluster::{name}"
        urn = f"urn:pulumi:dev::shop::rayform:index:RayCluster$command:local:Command::{name}-teardown"
        teardown = {"urn": urn, "parent": parent, "outputs": {"stdin": name, "environment": {}}}
        return [{"urn": parent, "outputs": {"cluster_name": f"{name}-dev-1"}}, teardown]

    exported = json.dumps({"deployment": {"resources": resources("etl") + resources("train")}})
    assert [SavedCluster.from_export(exported, name).request for name in ("train", "etl-dev-1")] == ["train", "etl"]
    with pytest.raises(LaunchError, match="no cluster named other; give --cluster with one of: etl, train"):
        SavedCluster.from_export(exported, "other")
