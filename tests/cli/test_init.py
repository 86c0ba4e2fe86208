import json

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from rayform.cli import main
from rayform.cli.new_project import requirement
from rayform.spec.schema import json_schema
from tests.rig.paths import REPOSITORY


def rayform(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("target", ["local", "aws", "gcp", "slurm"])
def test_a_new_project_passes_check_and_its_schema(target, tmp_path, monkeypatch):
    assert rayform("init", tmp_path / "my cluster", "--target", target).exit_code == 0
    monkeypatch.chdir(tmp_path / "my cluster")
    spec = tmp_path / "my cluster/cluster.yaml"
    spec.write_text(spec.read_text().replace("<your project>", "my-project"))
    assert rayform("check", spec, "--stack", "prod").output == "0 error(s), 0 warning(s)\n"
    jsonschema.validate(yaml.safe_load(spec.read_text()), json.loads(spec.with_suffix(".schema.json").read_text()))
    assert yaml.safe_load(spec.read_text())["storage"] is True
    assert ("idle" in yaml.safe_load(spec.read_text()).get("shutdown", {})) == (target in ("aws", "gcp"))


@pytest.mark.daily
def test_init_prints_the_steps_to_a_first_job_in_their_order(tmp_path):
    said = rayform("init", tmp_path, "--target", "gcp").stdout
    steps = ["cd ", "gcloud auth", "pulumi login", "PASSPHRASE", "stack init", "pulumi up", "submit", "pulumi destroy"]
    assert sorted(steps, key=said.index) == steps


def test_a_new_gcp_project_fails_check_on_its_placeholder_in_json_too(tmp_path):
    rayform("init", tmp_path, "--target", "gcp")
    result = rayform("check", tmp_path / "cluster.yaml", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["errors"]) == (1, 1)
    assert [(each["key"], each["line"]) for each in report["findings"]] == [("gcp.project", 3)]


def test_a_project_from_a_ray_file_gets_its_region(tmp_path):
    assert rayform("init", tmp_path, "--from", REPOSITORY / "tests/migrate/aws.yaml").exit_code == 0
    assert yaml.safe_load((tmp_path / "Pulumi.dev.yaml").read_text())["config"]["aws:region"] == "us-east-2"


@pytest.mark.parametrize("profile", [None, {"Name": "mine"}])
def test_a_project_from_a_ray_file_gets_storage_unless_it_keeps_a_profile(profile, tmp_path):
    node_config = {"InstanceType": "m6i.large"} | ({"IamInstanceProfile": profile} if profile else {})
    ray_file = {
        "cluster_name": "old",
        "provider": {"type": "aws", "region": "us-east-2"},
        "head_node_type": "head",
        "available_node_types": {"head": {"node_config": node_config}},
    }
    (tmp_path / "ray.yaml").write_text(yaml.safe_dump(ray_file))
    remarks = rayform("init", tmp_path / "new", "--from", tmp_path / "ray.yaml").stderr
    assert yaml.safe_load((tmp_path / "new/cluster.yaml").read_text()).get("storage") == (None if profile else True)
    assert ("storage is off" in remarks) == bool(profile)
    assert "storage" not in rayform("import", tmp_path / "ray.yaml").stdout


def test_a_lock_file_above_the_project_cannot_choose_pulumis_toolchain(tmp_path):
    rayform("init", tmp_path)
    for folder in (tmp_path, REPOSITORY):
        assert yaml.safe_load((folder / "Pulumi.yaml").read_text())["runtime"]["options"]["toolchain"] == "pip"


def test_nothing_of_the_users_is_overwritten(tmp_path):
    (tmp_path / "requirements.txt").write_text("mine")
    assert "already has requirements.txt" in rayform("init", tmp_path).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_rayform_is_required_from_where_it_came():
    origin = {"url": "https://git.example.com/r.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    assert requirement(origin) == "rayform @ git+https://git.example.com/r.git@abc"
    assert requirement({"url": "file:///r.whl", "archive_info": {}}) == "rayform @ file:///r.whl"


@pytest.mark.parametrize("path", sorted((REPOSITORY / "ray_configs").glob("*.yaml")), ids=lambda path: path.stem)
def test_the_schema_takes_the_examples_and_no_unknown_key(path):
    spec = yaml.safe_load(path.read_text())
    jsonschema.validate(spec, json_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(spec | {"head": {"mashine": "a"}}, json_schema())
