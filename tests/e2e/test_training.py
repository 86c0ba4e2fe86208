"""ray_configs/multi-node.yaml in a Capacity Block, and a TPU. The tests on AWS share one cluster."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.e2e.test_aws_resources import assert_the_deployer_may
from tests.rig import aws_training
from tests.rig.gcp_cloud import SHORT_BATCHES
from tests.rig.iam import checks_for, denied
from tests.rig.project import eventually

pytestmark = [pytest.mark.training, pytest.mark.extended]

BLOCK, ENDS = "cr-0b10cb10cb10cb10c", datetime.now(UTC) + timedelta(days=2)
SMALLER = {
    "aws": {"network": {"cidr": "10.81.0.0/16"}},
    "head": {"machine": "m6i.large"},
    "workers": {"train": {"capacity_reservation": BLOCK, "resources": {"CPU": 1}}},
    "software": {"pip": ["ray[train]"]},
    "launch_timeout": "6m",
}


@pytest.fixture(scope="module")
def stack(aws, aws_project):
    aws.reservations[BLOCK] = {
        "availabilityZone": "us-east-2b",
        "instanceType": "p5.48xlarge",
        "reservationType": "capacity-block",
        "state": "active",
        "startDate": (ENDS - timedelta(days=7)).isoformat(),
        "endDate": ENDS.isoformat(),
    }
    s3, first_call = aws.client("s3", "us-east-1"), len(aws.calls)
    s3.create_bucket(Bucket="my-corpus")
    for key in ("v2/", "v2/part-0", "notes/", "notes/old"):
        s3.put_object(Bucket="my-corpus", Key=key, Body=b"" if key.endswith("/") else key.encode())
    project = aws_project("training", "ray_configs/multi-node.yaml", SMALLER)
    project.configure(**{"aws:region": "us-east-2"})
    yield project
    assert re.search(r"kept the EFS file system fs-\w+\. .* \$0\.30 for each GB", project.destroy())
    (kept,) = aws.client("efs", "us-east-2").describe_file_systems()["FileSystems"]
    assert (kept["Encrypted"], kept["NumberOfMountTargets"]) == (True, 0)
    assert_the_deployer_may(aws, first_call)


@pytest.fixture
def project(stack):
    """A test may have added a mount, which harms no other."""
    return stack.ensure_up()


@pytest.mark.aws
def test_workers_get_every_efa_in_the_blocks_zone_and_the_head_may_launch_them(aws, project):
    outputs = project.outputs()
    (launch,) = {
        json.dumps(call.parameters): call
        for call in aws.calls
        if BLOCK in call.parameters.values() and call.action == "RunInstances"
    }.values()
    kinds = [each["InterfaceType"] for each in aws_training.interfaces_of(launch.parameters)]
    assert kinds == ["efa"] + ["efa-only"] * 31
    (head,) = [each for each in aws.instances(outputs["cluster_name"]) if each.instance_type == "m6i.large"]
    assert denied(aws.policy_of(head), checks_for(launch, aws, "us-east-2"), "us-east-2") == []
    (group,) = aws.client("ec2", "us-east-2").describe_security_groups(GroupIds=[outputs["security_group_id"]])[
        "SecurityGroups"
    ]
    assert group["GroupId"] in repr(group["IpPermissionsEgress"])
    assert re.search(
        rf"{BLOCK} in us-east-2b started .* ends at {ENDS:%H:%M UTC on %Y-%m-%d}", project.rayform("status")
    )


@pytest.mark.aws
@pytest.mark.workloads
def test_ray_train_resumes_from_a_checkpoint_on_the_shared_mount(project):
    def train(epochs):
        options = ["--storage-path=/shared", f"--epochs={epochs}"]
        return project.rayform("submit", "--working-dir=examples/libraries", "--", "python", "train.py", *options)

    assert "Ran epochs 1 to 2; the weight is 2.25" in train(2)
    assert "Ran epochs 3 to 3; the weight is 2.625" in train(3)


@pytest.mark.aws
def test_a_bucket_is_read_only_and_one_that_is_added_reaches_running_nodes_and_outlasts_a_reboot(aws, project):
    actor = project.start_work("train")
    project.ensure_up(overrides=SMALLER | {"mounts": {"/notes": {"bucket": "s3://my-corpus/notes", "write": True}}})
    assert project.work() == actor
    seen = project.python_on_head("""
        def use():
            open(f"/notes/{socket.gethostname()}", "w").close()
            return open("/data/part-0").read(), os.access("/data", os.W_OK)
        result = on_each_worker(use)
    """)
    assert seen == [["v2/part-0", False]] * 2
    assert aws.client("s3").list_objects_v2(Bucket="my-corpus", Prefix="notes/i-")["KeyCount"] == 2

    project.rayform("ssh", "echo kept >/shared/mark")
    (head,) = [each for each in aws.instances(project.outputs()["cluster_name"]) if each.instance_type == "m6i.large"]
    aws.hosts.reboot(head.id)
    eventually(lambda: not project.status()["problems"])
    assert project.rayform("ssh", "cat /shared/mark /notes/old").split()[-2:] == ["kept", "notes/old"]


@pytest.mark.gcp
def test_a_task_that_asks_for_a_tpu_gets_a_spot_machine_that_destroy_removes(gcp, gcp_project):
    spec = {
        "name": "tpu",
        "gcp": {"project": "my-project", "zone": "us-east5-a", "network": {"cidr": "10.82.0.0/16"}},
        "head": {"machine": "n2-standard-4"},
        "workers": {"tpu": {"machine": "ct6e-standard-4t", "spot": True, "max": 1}},
    }
    before, project = gcp.inventory(), gcp_project("tpu", spec)
    project.configure(**SHORT_BATCHES)
    project.up()
    labels = project.python_on_head("""
        asked = {"resources": {"TPU": 4, "TPU-v6e-4-head": 1}, "label_selector": {"ray.io/tpu-topology": "2x2"}}
        result = ray.get(ray.remote(**asked)(lambda: ray.get_runtime_context().get_node_labels()).remote())
    """)
    (worker,) = [each for each in gcp.instances() if "ct6e" in each["machineType"]]
    assert (labels["ray.io/tpu-pod-type"], labels["ray.io/tpu-slice-name"]) == ("v6e-4", worker["name"])
    assert "tpu-v5e-v5p-v6e" in worker["disks"][0]["initializeParams"]["sourceImage"]
    project.destroy()
    assert not [each for each in gcp.inventory() - before if "/instances/" in each]
