"""What becomes of each behaviour of a Ray cluster file."""

import subprocess

import pytest
import yaml

from rayform.migrate import check, importer
from rayform.spec.load import merge
from rayform.targets import check_offline
from tests.specs import config_of

ON_AWS = {
    "cluster_name": "maps",
    "max_workers": 3,
    "provider": {"type": "aws", "region": "eu-west-1"},
    "auth": {"ssh_user": "ubuntu"},
    "head_node_type": "lead",
    "available_node_types": {
        "lead": {"node_config": {"InstanceType": "m6i.large"}},
        "tiles": {"max_workers": 3, "node_config": {"InstanceType": "i4i.2xlarge"}},
    },
}
ON_GCP = ON_AWS | {
    "provider": {"type": "gcp", "region": "us-east1", "availability_zone": "us-east1-c", "project_id": "my-project"},
    "available_node_types": {
        "lead": {"node_config": {"machineType": "n2-standard-4"}},
        "tiles": {"max_workers": 3, "node_config": {"machineType": "n2-standard-8"}},
    },
}
IN_DOCKER = {"docker": {"image": "rayproject/ray:2.55.1-py312", "container_name": "ray"}}
JOIN = "ray start --address=$RAY_HEAD_IP:6379"
AMI, SUBNET, GROUP = "ami-0fedcba9876543210", "subnet-0fedcba9876543210", "sg-0fedcba9876543210"


def node_configs(lead=None, tiles=None):
    return {"available_node_types": {"lead": {"node_config": lead or {}}, "tiles": {"node_config": tiles or {}}}}


@pytest.fixture
def imported(tmp_path):
    def run(source=ON_AWS, **changes):
        (tmp_path / "ray.yaml").write_text(yaml.safe_dump(merge(source, changes)))
        return yaml.safe_load(importer.import_file(tmp_path / "ray.yaml", check_offline)[0])

    return run


@pytest.mark.parametrize(
    ("commands", "software"),
    [
        (
            ["conda create -y -n gis python=3.12 numpy || true", "conda run -n gis pip install ray==2.55.1 shapely"],
            {"python": "3.12", "ray": "2.55.1", "pip": ["numpy", "shapely"]},
        ),
        (
            ["[ -d ~/v ] || python3.10 -m venv ~/v", "~/v/bin/pip install 'ray[data]' rich", "~/v/bin/python -m prep"],
            {"python": "3.10", "ray": "2.60.1", "pip": ["ray[data]", "rich"], "setup": ["python -m prep"]},
        ),
        (
            ["uv venv -p 3.13 /opt/e", "bash -ic 'source /opt/e/bin/activate && timeout 90 uv pip install rich'"],
            {"python": "3.13", "pip": ["rich"]},
        ),
        (
            ["sudo apt-get update", "sudo apt install -y python3-pip ffmpeg", "echo 'export A=$HOME/a' >> ~/.bashrc"],
            {"apt": ["ffmpeg"], "env": {"A": "/home/ubuntu/a"}},
        ),
    ],
)
def test_what_went_into_the_owners_environment_goes_into_the_clusters(commands, software, imported):
    spec = imported(setup_commands=commands)
    assert (spec["software"], spec.get("todo")) == (software, None)


def test_a_uv_project_becomes_the_environment(imported):
    spec = imported(file_mounts={"~/app": "./app"}, setup_commands=["cd ~/app && uv sync -p 3.12 --extra gpu"])
    assert spec["software"] == {"python": "3.12", "project": {"path": "app", "extras": ["gpu"]}}


def test_host_commands_stay_on_the_host_and_the_image_gives_the_versions(imported):
    first = ["sudo apt-get install -y docker.io", "sudo usermod -aG docker $USER", "sudo sysctl -w vm.swappiness=1"]
    assert imported(**IN_DOCKER, initialization_commands=first)["software"] == {
        "python": "3.12",
        "ray": "2.55.1",
        "image": "rayproject/ray:2.55.1-py312-cpu",
        "host_setup": ["sudo sysctl -w vm.swappiness=1"],
    }


@pytest.mark.parametrize(
    "command", ["yes | head -n 1 > made", "false; touch made", "cat > made <<END\na\nEND\npip install rich"]
)
def test_a_command_that_needed_a_lenient_shell_still_succeeds(command, imported, tmp_path):
    (kept,) = imported(setup_commands=[command])["software"]["setup"]
    result = subprocess.run(["bash", "-eo", "pipefail", "-c", kept], cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stderr, (tmp_path / "made").exists()) == (0, b"", True)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"setup_commands": ["conda env create -f env.yml"]}, "convert its environment file"),
        ({"setup_commands": ["conda install -y gdal"]}, "what stands for gdal"),
        ({"setup_commands": ["source activate pytorch_p310 && pip install ray"]}, "came with the image"),
        ({"setup_commands": ["pip install ray==2.9.3"]}, "ran ray==2.9.3"),
        ({"setup_commands": ["conda create -n a python=3.8"]}, "ran Python 3.8"),
        ({"setup_commands": ["python3 -m venv /srv/e", "nohup /srv/e/bin/python a.py &"]}, "still names /srv/e/bin"),
        ({"setup_commands": ["sudo dnf install -y gcc"]}, "without apt"),
        ({"setup_commands": ["bash ~/prepare.sh"]}, "prepare.sh could not be read"),
        ({"auth": {"ssh_user": "ec2-user"}, **node_configs({"ImageId": AMI}, {"ImageId": AMI})}, "without apt"),
        ({"docker": {"image": "example.com/maps:7", "container_name": "a"}}, "holds is not known"),
        (node_configs({"IamInstanceProfile": {"Name": "maps"}}), "SSM"),
        (node_configs(tiles={"SecurityGroupIds": [GROUP]}), "cannot be used in a new VPC"),
        ({"worker_start_ray_commands": [f"{JOIN} --object-store-memory=$(free -b)"]}, "set object_store_gb"),
        ({"colour": "red"}, "no setting like colour"),
    ],
)
def test_what_cannot_be_translated_fails_the_check_until_it_is_seen_to(changes, words, imported, tmp_path):
    spec = imported(**changes)
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec))
    found = check.check_file(tmp_path / "spec.yaml", None, check_offline)
    assert [each.severity for each in found if words in each.cause] == ["error"], spec


def test_the_head_keeps_the_rights_on_buckets_that_ray_gave_it(imported):
    spec = imported(setup_commands=["aws s3 sync s3://atlas/base ~/base"])
    assert spec["aws"]["identity"] == {"head_policies": ["arn:aws:iam::aws:policy/AmazonS3FullAccess"]}
    assert (spec["buckets"], spec["software"]["pip"]) == ({"read": ["atlas"]}, ["awscli"])
    assert imported(ON_GCP)["gcp"]["identity"] == {"head_roles": ["roles/storage.objectAdmin"]}


def test_a_security_group_stays_with_the_subnets_of_its_vpc(imported):
    both = {"SecurityGroupIds": [GROUP], "SubnetIds": [SUBNET]}
    spec = imported(**node_configs(both, both))
    assert GROUP in config_of(spec)["available_node_types"]["tiles"]["node_config"]["SecurityGroupIds"]


def test_the_flags_of_ray_start_become_keys(imported):
    flags = """--resources='{"slot": 2}' --labels=tier=low --object-store-memory 8589934592 --num-cpus=$(nproc)"""
    spec = imported(worker_start_ray_commands=[f"export THREADS=1; {JOIN} {flags}"])
    assert spec["workers"]["tiles"] == {
        "machine": "i4i.2xlarge",
        "max": 3,
        "resources": {"slot": 2},
        "labels": {"tier": "low"},
        "object_store_gb": 8,
        "env": {"THREADS": "1"},
    }


def test_tags_and_labels_that_differ_stay_with_their_groups(imported):
    def tagged(use):
        tags = [{"Key": "team", "Value": "gis"}, {"Key": "use", "Value": use}]
        return {"TagSpecifications": [{"ResourceType": "instance", "Tags": tags}]}

    spec = imported(**node_configs(tagged("lead"), tagged("bulk")))
    tags = [each["tags"] for each in (spec["aws"], spec["head"], spec["workers"]["tiles"])]
    assert tags == [{"team": "gis"}, {"use": "lead"}, {"use": "bulk"}]
    spec = imported(ON_GCP, **node_configs({"labels": {"use": "lead"}}, {"labels": {"use": "bulk"}}))
    assert config_of(spec)["available_node_types"]["tiles"]["node_config"]["labels"] == {"use": "bulk"}


def test_a_disk_that_the_file_mounted_is_still_on_the_fast_disk(imported):
    own = "mountpoint -q /fast || (sudo mkfs.ext4 /dev/nvme1n1 && sudo mount /dev/nvme1n1 /fast)"
    tiles = imported(worker_setup_commands=[own])["workers"]["tiles"]
    assert "setup" not in tiles
    assert tiles["host_setup"][0].endswith(
        "mount --bind /scratch/fast /fast && echo '/scratch/fast /fast none bind,noauto' | sudo tee -a /etc/fstab"
    )


def test_rays_default_node_types_and_image_are_understood(imported):
    spec = imported(available_node_types=None, head_node_type=None)
    assert list(spec["workers"].values()) == [{"machine": "m5.large", "spot": True, "max": 3}]
    assert "ami" not in imported(**node_configs({"ImageId": "latest_dlami"}))["head"]


@pytest.mark.training
@pytest.mark.parametrize(
    "tpu", [{"acceleratorType": "v5p-8"}, {"acceleratorConfig": {"type": "V5P", "topology": "2x2x1"}}]
)
def test_a_single_host_tpu_becomes_a_machine(tpu, imported):
    node = {"machineType": None, "runtimeVersion": "v2-alpha-tpuv5", "schedulingConfig": {"preemptible": True}, **tpu}
    spec = imported(ON_GCP, available_node_types={"tiles": {"resources": {"TPU": 4}, "node_config": node}})
    assert (spec["workers"]["tiles"], spec.get("todo")) == (
        {"machine": "ct5p-hightpu-4t", "spot": True, "max": 3},
        None,
    )


@pytest.mark.training
def test_efa_interfaces_in_a_capacity_block_become_two_keys(imported):
    node = {
        "InstanceType": "p4d.24xlarge",
        "NetworkInterfaces": [{"DeviceIndex": 0, "InterfaceType": "efa", "SubnetId": SUBNET}],
        "InstanceMarketOptions": {"MarketType": "capacity-block"},
        "CapacityReservationSpecification": {"CapacityReservationTarget": {"CapacityReservationId": "cr-0000000a"}},
    }
    spec = imported(**node_configs(tiles=node))
    wanted = {"machine": "p4d.24xlarge", "capacity_reservation": "cr-0000000a", "fast_network": True, "max": 3}
    assert (spec["workers"]["tiles"], spec.get("todo")) == (wanted, None)
