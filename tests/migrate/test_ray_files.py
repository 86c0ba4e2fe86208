import copy
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rayform.migrate import check, importer
from rayform.spec import SpecError
from rayform.targets import check_offline
from tests.rig.paths import REPOSITORY
from tests.specs import rendered

SOUND = Path(__file__).with_name("aws.yaml").read_text()
OLD_GCP = """
cluster_name: old
min_workers: 1
max_workers: 3
provider: {type: gcp, region: us-east1, availability_zone: us-east1-c, project_id: my-project}
auth: {ssh_user: ubuntu}
head_node: {machineType: n1-standard-4}
worker_nodes:
  machineType: n1-standard-8
  guestAccelerators: [{acceleratorType: nvidia-tesla-t4, acceleratorCount: 1}]
  scheduling: [{preemptible: true}]
"""
KEY = "AKIA" + "Q7" * 8


def check_file(path):
    return check.check_file(path, None, check_offline)


def import_file(path):
    return importer.import_file(path, check_offline)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="ray.yaml"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def errors(path):
    return [each for each in check_file(path) if each.severity == "error"]


@pytest.mark.parametrize("name", ["dev", "tokenize", "finetune", "mixed-images", "gcp-gpu", "local"])
def test_what_we_render_has_no_error(name, saved):
    assert errors(saved(rendered(REPOSITORY / f"ray_configs/{name}.yaml"))) == []


def test_a_sound_file_has_no_error_however_it_was_saved(saved):
    clean = check_file(saved(SOUND)), import_file(saved(SOUND))
    assert errors(saved(SOUND)) == []
    windows = saved("\ufeff" + (SOUND + "# кластер 集群\n").replace("\n", "\r\n"))
    assert (check_file(windows), import_file(windows)) == clean


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("us-east-2a", "us-west-2a", "availability_zone"),
        ("type: aws", "type: ''", "type"),
        ("min_workers: 2", "min_workers: 9", "_workers"),
        ("head_node_type: boss", "head_node_type: chief", "head_node_type"),
        ("VolumeSize", "VolumeSise", "VolumeSise"),
        ("ami-0123456789abcdef0", "<YOUR_AMI>", "ImageId"),
        ("mkdir -p ~/pages", f"export AWS_ACCESS_KEY_ID={KEY}", "setup_commands"),
        ("max_workers: 6\nprovider", "max_workers: 6\nmax_workers: 7\nprovider", ""),
    ],
)
def test_a_fault_is_an_error_with_its_key_and_a_fix(old, new, key, saved):
    found = errors(saved(SOUND.replace(old, new)))
    assert any(key in str(each.key) and each.line > 1 and each.fix for each in found), found


SETUP, AMI = "mkdir -p ~/pages", "ImageId: ami-0123456789abcdef0"
PROFILE, SPOT = "      IamInstanceProfile: {Name: crawlers}\n", "      InstanceMarketOptions: {MarketType: spot}\n"
OPEN = "security_group: {IpPermissions: [{IpRanges: [{CidrIp: 0.0.0.0/0}]}]}, region:"
NAME_TAG = "TagSpecifications: [{ResourceType: instance, Tags: [{Key: ray-cluster-name, Value: a}]}]"


@pytest.mark.parametrize(
    ("text", "old", "new", "severity", "cause"),
    [
        (SOUND, "region:", "zone: a, region:", "warning", "does not know the key zone"),
        (SOUND, "region:", "disable_launch_config_check: false, region:", "error", "replaces every worker"),
        (SOUND, "us-east-2a", "eu-west-1a", "error", "eu-west-1a is not in us-east-2"),
        (SOUND, "region:", OPEN, "error", "0.0.0.0/0 opens a port to the internet"),
        (SOUND, "nodes: false", "nodes: true", "warning", "disks bill for ever"),
        (SOUND, AMI, f"{AMI}\n      MinCount: 2", "warning", "Ray overwrites MinCount"),
        (SOUND, AMI, f"{AMI}\n      {NAME_TAG}", "error", "by the tag ray-cluster-name"),
        (SOUND, "c6i.2xlarge", "c6i.2xlarg", "error", "'c6i.2xlarg' is not a known EC2 type"),
        (SOUND, PROFILE, "", "warning", "have no identity"),
        (SOUND.replace(SPOT, SPOT + PROFILE), "crawlers", "ray-autoscaler-v1", "warning", "may not pass a role"),
        (
            SOUND.replace(SPOT, SPOT + PROFILE),
            "      IamInstanceProfile: {Name: crawlers}\n      Block",
            "      Block",
            "error",
            "lacks iam:PassRole",
        ),
        (SOUND, "us-east-2,", "us-east-7,", "error", "has no region us-east-7"),
        (SOUND, "2a,", "2a, use_internal_ips: '${INTERNAL}',", "error", "placeholder"),
        (SOUND, "subnet-0123456789abcdef0", "subnet-CHANGEME", "error", "placeholder"),
        (SOUND, "subnet-0123456789abcdef0", "subnet-abc", "error", "not an id that EC2 gives out"),
        (SOUND, "--port=6379", "--object-store-memory=14000000000", "error", "8 GiB of shared memory"),
        (SOUND, SETUP, "git clone $CODE_URL", "warning", "does not fill in $CODE_URL"),
        (SOUND, SETUP, "conda activate a && pip install b==1", "warning", "another Ray may start"),
        (SOUND, "resources: {}", "resources: {GPU: 1}", "error", "sends GPU tasks there"),
        (SOUND, "max_workers: 6\nprovider", "max_workers: 3\nprovider", "warning", "stops at 3 workers"),
        (SOUND, "--port=6379", "--dashboard-host=0.0.0.0", "warning", "the dashboard, which runs code"),
        (SOUND, "--autoscaling-config", "--other", "error", "no worker is ever launched"),
        (SOUND, "]==2.61.0", "]", "error", "get other Rays"),
        (SOUND, "2.61.0", "2.9.0", "warning", "the launcher here has Ray"),
        (SOUND, "pyarrow==21.0.0", "pyarrow", "warning", "can get other versions of pyarrow"),
        (SOUND, "pyarrow==21.0.0", "pyarrow>=21", "error", "for a redirection"),
        (SOUND, SETUP, "export A=1", "warning", "this `export` is lost"),
        (SOUND, SETUP, "sudo mkfs /dev/nvme1n1", "error", "can wipe a disk"),
        (SOUND, "auth:", "docker: {image: rayproject/ray-ml}\nauth:", "error", "no longer built"),
        (
            SOUND,
            "auth:",
            "docker: {image: rayproject/ray:latest}\nauth:",
            "warning",
            "the tag of rayproject/ray:latest moves",
        ),
        (SOUND, "auth:", "docker: {image: rayproject/ray:2.9.0}\nauth:", "warning", "the launcher here has Ray"),
        (SOUND, "auth:", "docker: {head_image: a:1}\nauth:", "error", "no top-level image"),
        (OLD_GCP, "name: old", "name: Old_One", "error", "names are made from 'Old_One'"),
        (OLD_GCP, "us-east1-c", "us-west1-c", "error", "'us-west1-c' is not a zone in 'us-east1'"),
        (OLD_GCP, "{machineType:", "{machineTyp: a, machineType:", "error", "API does not take machineTyp"),
        (OLD_GCP, "[{preemptible: true}]", "{}", "error", "cannot migrate"),
    ],
    ids=lambda value: "file" if "\n" in value else value,
)
def test_a_mistake_adds_its_own_finding(text, old, new, severity, cause, saved):
    def found(content):
        return {(each.key, each.severity) for each in check_file(saved(content)) if cause in each.cause}

    assert {level for _, level in found(text.replace(old, new)) - found(text)} == {severity}


def test_one_environment_and_a_profile_of_ones_own_raise_no_alarm(saved):
    activated = re.sub(r"- (pip|ulimit|ray stop)", r"- conda activate crawl && \1", SOUND)
    assert [each for each in check_file(saved(activated)) if re.search("another Ray|PassRole", each.message)] == []


def test_a_credential_is_never_echoed(saved):
    path = saved(SOUND.replace("mkdir -p ~/pages", f"export AWS_ACCESS_KEY_ID={KEY}"))
    assert KEY not in repr([check_file(path), import_file(path)])
    assert "hunter2" not in repr(check_file(saved(SOUND.replace("mkdir -p ~/pages", "X=hunter2"))))


def test_the_cluster_survives_import_and_render(saved):
    text, _ = import_file(saved(SOUND))
    spec = yaml.safe_load(text)
    assert spec["software"]["pip"] == ["pyarrow==21.0.0"]
    assert spec["software"]["setup"] == ["mkdir -p ~/pages", "touch ~/pages/ready"]
    assert (spec["workers"]["fetch"]["disk_gb"], spec["head"]["ami"]) == (140, "ami-0123456789abcdef0")
    assert [each.key for each in errors(saved(text, "spec.yaml"))] == [("todo", 0)]
    assert "SSM" in spec["todo"][0]
    fetch = yaml.safe_load(rendered(saved(text, "spec.yaml"), todo=None))["available_node_types"]["fetch"]
    node = fetch["node_config"]
    assert (fetch["min_workers"], fetch["max_workers"], node["InstanceType"]) == (2, 6, "c6i.2xlarge")
    assert (node["SubnetIds"], node["InstanceMarketOptions"]["MarketType"]) == (["subnet-0123456789abcdef0"], "spot")
    assert node["IamInstanceProfile"]["Arn"].endswith("/crawlers")


def test_a_count_in_quotes_is_kept_and_one_that_is_no_number_gets_a_remark(saved):
    quoted = SOUND.replace("workers: 2", "workers: '2'").replace("workers: 6", "workers: '6'").replace("140", "'140'")
    first, second = (rendered(saved(import_file(saved(text))[0], "spec.yaml"), todo=None) for text in (quoted, SOUND))
    assert first == second
    _, remarks = import_file(saved(SOUND.replace("workers: 2", "workers: few") + "idle_timeout_minutes: long\n"))
    assert [key for key in ("min_workers", "idle_timeout") if f"{remarks}".count(key)] == [
        "min_workers",
        "idle_timeout",
    ]


def test_a_no_break_space_is_named(saved):
    (found,) = errors(saved(SOUND.replace("cluster_name: ", "cluster_name:\xa0")))
    assert "no-break spaces" in found.fix


def test_the_old_form_is_imported(saved):
    text, _ = import_file(saved(OLD_GCP))
    (group,) = yaml.safe_load(text)["workers"].values()
    assert (group["machine"], group["min"], group["max"], group["spot"]) == ("n1-standard-8", 1, 3, True)
    assert check_file(saved(text, "spec.yaml")) == []


def test_what_is_left_out_gets_a_remark(saved):
    assert any("colour" in remark for remark in import_file(saved(f"{SOUND}colour: red\n"))[1])


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (SOUND.replace("type: aws", "type: azure"), "azure"),
        (SOUND.replace("crawl\n", "{{ name }}\n{% if x %}\n"), "Jinja"),
        (OLD_GCP.replace("machineType: n1-standard-8", "acceleratorType: v4-32"), "v4-32 is a multi-host TPU slice"),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(text, name, saved):
    with pytest.raises(SpecError, match=name):
        import_file(saved(text))


def slots(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from slots(item)


@settings(max_examples=150)
@given(
    source=st.sampled_from([yaml.safe_load(SOUND), yaml.safe_load(OLD_GCP)]),
    odd=st.sampled_from([None, "", "x'", -1, 2.5, True, [], [[]], {"a": None}]),
    data=st.data(),
)
def test_a_value_of_the_wrong_kind_gives_findings_or_a_refusal(source, odd, data, tmp_path_factory):
    file = copy.deepcopy(source)
    holder, key = data.draw(st.sampled_from(list(slots(file))))
    holder[key] = odd
    path = tmp_path_factory.getbasetemp() / "odd.yaml"
    path.write_text(yaml.safe_dump(file))
    assert all(each.cause for each in check_file(path))
    try:
        assert "name" in yaml.safe_load(import_file(path)[0])
    except SpecError:
        assert check_file(path)
