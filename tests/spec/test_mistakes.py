"""The mistakes that `check` and the preview find in a spec, as they do in a Ray cluster file."""

import pytest
import yaml

from rayform.migrate.check import check_file
from rayform.spec.load import merge
from rayform.targets import check_offline
from tests.specs import AWS, GCP, SLURM, config_of, rendered

SECRET = "q8Zr" * 9


def software(**keys):
    return {"software": keys}


def group(**keys):
    return {"workers": {"cpu": keys}}


@pytest.fixture
def findings(tmp_path):
    def check(source, changes):
        (tmp_path / "spec.yaml").write_text(yaml.safe_dump(merge(source, changes)))
        return check_file(tmp_path / "spec.yaml", None, check_offline)

    return check


@pytest.mark.parametrize(
    "changes",
    [
        software(env={"WANDB_API_KEY": SECRET}),
        software(env={"DATABASE": f"postgres://app:{SECRET}@db/main"}),
        software(setup=f"huggingface-cli login --token hf_{SECRET}"),
        software(pip=f"git+https://bot:{SECRET}@example.com/a.git"),
        group(host_setup=f"curl -H 'Authorization: Bearer {SECRET}' https://example.com"),
        {"job": f"API_TOKEN={SECRET} python a.py"},
    ],
)
def test_a_credential_is_an_error_and_is_not_shown(changes, findings):
    (found,) = findings(AWS, changes)
    assert (found.severity, "software.secrets" in found.fix, SECRET in str(found)) == ("error", True, False)


@pytest.mark.parametrize(
    ("source", "changes", "severity", "words"),
    [
        (AWS, software(setup=["cd ~/app", "make"]), "warning", "this `cd` is lost"),
        (AWS, software(setup="export A=1"), "warning", "this `export` is lost"),
        (AWS, software(setup="git clone $CODE"), "warning", "nothing sets $CODE"),
        (AWS, software(env={"CACHE": "${RAYFORM_SCRATCH}/c"}), "warning", "write /scratch"),
        (AWS, software(setup="python -m pip install 'ray[data]==2.53.0'"), "error", "another Ray"),
        (AWS, group(resources={"gpus": 1}), "error", "write GPU"),
        (AWS, group(resources={"GPU": 1}), "error", "has 0 GPU(s)"),
        (AWS, group(node_config={"EbsOptimised": True}), "error", "did you mean EbsOptimized?"),
        (AWS, group(node_config={"SecurityGroupIds": ["sg-0fedcba98"]}), "error", "another VPC"),
        (AWS, group(node_config={"Placement": {"GroupName": "a"}}), "error", "use placement_group"),
        (GCP, group(node_config={"scheduling": {"preemptible": True}}), "error", "clashes"),
        (AWS, software(image="a/b:1", run_options="--shm-size=12g") | group(object_store_gb=16), "error", "--shm-size"),
        (AWS, group(machine="p3dn.24xlarge", max=1), "error", "cannot drive"),
        (AWS, group(machine="p2.xlarge"), "error", "g6.xlarge"),
        (AWS, group(machine="g5.xlarg"), "error", "did you mean g5.xlarge?"),
        (GCP, group(gpu="K80"), "error", "shut down"),
        (AWS, software(image="a/b:1") | group(image="a/b:1-arm64"), "error", "built for arm64"),
        (AWS, {"aws": {"region": "eu-west-9"}}, "error", "has no region"),
        (GCP, {"gcp": {"zone": "europe-east7-b"}}, "error", "has no region"),
        (GCP, {"buckets": {"read": "s3://atlas"}}, "error", "another cloud"),
        (AWS, {"aws": {"zones": "us-west-2a"}} | group(spot=True), "warning", "confined to one zone"),
        (AWS, software(pip="requirements.txt"), "error", "under requirements"),
        (AWS, software(pip="rich shapely"), "error", "one package in each item"),
        (AWS, software(pip=["--extra-index-url https://example.com"]), "error", "software.index"),
        (SLURM, {"slurm": {"time": 90}}, "error", "write 90m"),
        (AWS, group(min_workers=1), "error", "a spec has min"),
    ],
)
def test_a_mistake_gets_one_finding(source, changes, severity, words, findings):
    assert [(each.severity, words in each.message) for each in findings(source, changes)] == [(severity, True)]


@pytest.mark.parametrize(
    "changes",
    [
        software(env={"EOS_TOKEN": "<|endoftext|>", "MAX_TOKEN": "4096", "TOKEN_FILE": "/run/token"}),
        software(secrets="HF_TOKEN", setup="huggingface-cli login --token $HF_TOKEN"),
        software(setup=["cd ~/app && make && cd ..", "for a in 1 2; do echo $a; done", "pip install 'ray[data]'"]),
    ],
)
def test_what_only_looks_like_a_mistake_gets_none(changes, findings):
    assert findings(AWS, changes) == []


def test_gpus_as_slurm_writes_them_are_understood():
    assert rendered(SLURM, slurm={"gpus": "gpu:2"}) == rendered(SLURM, slurm={"gpus": "2"})


def test_settings_for_the_root_disk_are_merged_into_ours():
    raw = {"BlockDeviceMappings": [{"DeviceName": "/dev/sda1", "Ebs": {"Iops": 9000}}]}
    (disk,) = config_of(**group(node_config=raw))["available_node_types"]["cpu"]["node_config"]["BlockDeviceMappings"]
    assert (disk["Ebs"]["Iops"], disk["Ebs"]["Encrypted"]) == (9000, True)
