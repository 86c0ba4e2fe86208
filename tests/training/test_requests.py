"""What fast networks, reservations, mounts and TPUs ask of each cloud."""

import json
import time

import pulumi
import pytest
import yaml

from rayform import RayCluster
from rayform.aws import api_schema as ec2_model
from rayform.aws.catalog import catalog
from rayform.core.errors import LaunchError
from rayform.core.reservations import Reservation
from rayform.gcp import api_schema as compute_model
from rayform.gcp import reservations
from rayform.migrate.check import check_file
from rayform.node.clouds.gcp_api import GcpError
from rayform.spec.load import merge
from rayform.targets import check_offline
from tests.specs import AWS, GCP, LOCAL, config_of, problems_of

pytestmark = pytest.mark.training

PRIVATE = merge(AWS, {"aws": {"network": {"private": True}}})
SHARED_VPC = merge(GCP, {"gcp": {"network": {"subnet": "projects/host/regions/us-east1/subnetworks/a"}}})


def group(**keys):
    return {"workers": {"cpu": keys}}


def node_type(source, **changes):
    return config_of(source, **changes)["available_node_types"]["cpu"]


def deployed(cloud, source, reservation=None, **changes):
    found = {"cpu": reservation.model_dump()} if reservation else {}
    cloud.answers["run"] = lambda given: {"stdout": json.dumps({"reservations": found})}
    outputs = cloud.run(lambda: RayCluster("ray", merge(source, changes)).outputs)
    return yaml.safe_load(outputs["ray_cluster_yaml"])["available_node_types"]


@pytest.mark.parametrize(
    ("machine", "kinds"),
    [
        ("g6e.8xlarge", ["efa"]),
        ("i7ie.48xlarge", ["efa"]),
        ("p4d.24xlarge", ["efa", *["efa-only"] * 3]),
        ("p6-b300.48xlarge", ["interface", *["efa-only"] * 16]),
    ],
)
def test_each_card_gets_its_interface_in_a_request_that_ec2_takes(machine, kinds):
    request = node_type(PRIVATE, **group(machine=machine, fast_network=True))["node_config"]
    listed = [
        (each["NetworkCardIndex"], each["DeviceIndex"], each["InterfaceType"]) for each in request["NetworkInterfaces"]
    ]
    assert listed == [(card, int(card > 0), kind) for card, kind in enumerate(kinds)]
    assert ("GroupName" in request["Placement"], "SubnetIds" in request) == (True, False)
    assert (list(ec2_model.faults(request, ())), catalog()[machine].efa_interfaces) == (
        [],
        len(kinds) - ("interface" in kinds),
    )


def test_a_container_gets_the_devices_and_the_mounts():
    changes = {"software": {"image": "a/b:1"}, "mounts": {"/data": "s3://corpus"}}
    config = config_of(PRIVATE, **changes, **group(machine="p5.48xlarge", fast_network=True))
    own = config["available_node_types"]["cpu"]["docker"]["worker_run_options"]
    assert {"--device=/dev/infiniband", "--cap-add=IPC_LOCK", "--ulimit memlock=-1:-1"} <= set(own)
    assert "-v /data:/data" in config["docker"]["run_options"]


def test_a_machine_without_gpus_gets_the_image_that_has_efa(cloud):
    request = deployed(cloud, AWS, **group(machine="c5n.18xlarge", fast_network=True))["cpu"]["node_config"]
    assert "deeplearning" in request["ImageId"]


@pytest.mark.parametrize(
    ("machine", "has_tier_1"), [("n2-standard-32", True), ("n2d-standard-32", False), ("a2-highgpu-8g", False)]
)
def test_gcp_gets_gvnic_compact_placement_and_tier_1_where_there_is_one(machine, has_tier_1):
    request = node_type(GCP, **group(machine=machine, fast_network=True))["node_config"]
    assert (request["networkInterfaces"][0]["nicType"], len(request["resourcePolicies"])) == ("GVNIC", 1)
    assert ("networkPerformanceConfig" in request, list(compute_model.faults(request, {"$ref": "Instance"}))) == (
        has_tier_1,
        [],
    )


@pytest.mark.parametrize(
    ("source", "changes", "words"),
    [
        (AWS, group(fast_network=True), "c5.4xlarge has no fast network"),
        (AWS, group(machine="p5.48xlarge", fast_network=True), "set aws.network.private: true"),
        (AWS, {"mounts": {"/data": "gs://corpus"}}, "another cloud"),
        (AWS, {"mounts": {"/data": "corpus"}}, "neither a bucket's URL nor"),
        (AWS, {"mounts": {"/etc/a": "s3://corpus"}}, "the node needs /etc/a itself"),
        (AWS, {"mounts": {"/a b;c": "s3://corpus"}}, "is not a full path"),
        (AWS, {"mounts": {"/a": "s3://corpus", "/a/b": "s3://other"}}, "inside the mount /a"),
        (AWS, {"mounts": {"/a": {"efs": "new", "nfs": "a:/b"}}}, "exactly one of"),
        (AWS, {"mounts": {"/a": {"fsx": "fs-0000000a"}}}, "subnets of its VPC"),
        (GCP, {"mounts": {"/a": {"efs": "new"}}}, "use filestore"),
        (GCP, {"mounts": {"/a": {"filestore": "team"}}}, "a subnet of its network"),
        (LOCAL, {"mounts": {"/a": "s3://corpus"}}, "no effect on the local target"),
    ],
)
def test_what_cannot_work_is_an_error(source, changes, words):
    (problem,) = problems_of(source, **changes)
    assert words in problem


@pytest.mark.parametrize(("keys", "count"), [({}, 1), ({"max": 1}, 0), ({"fast_network": False}, 0)])
@pytest.mark.parametrize(("source", "machine"), [(AWS, "p4d.24xlarge"), (GCP, "a2-highgpu-8g")])
def test_several_gpu_nodes_get_a_warning_until_the_spec_decides(source, machine, keys, count, tmp_path):
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(merge(source, group(machine=machine, **keys))))
    found = check_file(tmp_path / "spec.yaml", None, check_offline)
    assert [(each.severity, each.key[-1]) for each in found] == [("warning", "fast_network")] * count


def test_a_block_gives_the_zone_and_the_market_to_the_first_machine_alone(cloud):
    block = Reservation(id="cr-0000000a", zone="us-west-2c", is_prepaid=True)
    keys = group(machine=["c5.large", "c5a.large"], capacity_reservation=block.id)
    first, second = (each["node_config"] for each in list(deployed(cloud, AWS, block, **keys).values())[1:])
    assert (first["InstanceMarketOptions"], len(first["SubnetIds"])) == ({"MarketType": "capacity-block"}, 1)
    assert "us-west-2c" in first["SubnetIds"][0]
    assert ("InstanceMarketOptions" in second, len(second["SubnetIds"])) == (False, 4)


def test_a_block_outside_the_specs_zones_is_refused(cloud):
    block = Reservation(id="cr-0000000a", zone="us-west-2c", is_prepaid=True)
    with pytest.raises(pulumi.RunError, match=r"is in us-west-2c; add that to aws\.zones"):
        deployed(cloud, AWS, block, aws={"zones": "us-west-2a"}, **group(capacity_reservation=block.id))


def test_a_reservation_that_cannot_give_the_nodes_says_why():
    later = Reservation(id="cr-1", zone="a", machine="p5.48xlarge", is_active=False, starts=time.time() + 7300)
    assert list(later.problems("p5.48xlarge", is_needed_now=False)) == []
    wrong_machine, too_early = later.problems("p4d.24xlarge", is_needed_now=True)
    assert ("holds p5.48xlarge" in wrong_machine, "(in 2h1m)" in too_early) == (True, True)


class Listing:
    def __init__(self, **kinds):
        self.kinds = kinds

    def call(self, method, url, **query):
        if not self.kinds:
            raise GcpError({"message": "Required 'compute.reservations.list' permission"}, 403)
        kind = url.rpartition("/")[2]
        return {"items": {"zones/a": {kind: self.kinds.get(kind, [])}}}


def test_gcp_binds_machines_to_a_dense_reservation_also_before_it_begins(cloud):
    window = {"startTime": "2031-01-01T00:00:00Z", "endTime": "2031-02-01T00:00:00Z"}
    future = {
        "name": "order",
        "reservationName": "block",
        "zone": "zones/us-east1-c",
        "deploymentType": "DENSE",
        "timeWindow": window,
    }
    assert list(compute_model.faults(future, {"$ref": "FutureReservation"})) == []
    found = reservations.describe(Listing(futureReservations=[future]), "my-project", "us-east1-c", "block")
    assert "starts at 00:00 UTC on 2031-01-01" in str(found)
    keys = group(machine="a3-ultragpu-8g", capacity_reservation="block", fast_network=True)
    request = deployed(cloud, GCP, found, **keys)["cpu"]["node_config"]
    assert (request["scheduling"]["provisioningModel"], "resourcePolicies" in request) == ("RESERVATION_BOUND", False)
    assert list(compute_model.faults(request, {"$ref": "Instance"})) == []


def test_a_gcp_reservation_in_another_zone_is_named_and_one_that_cannot_be_read_is_used():
    with pytest.raises(LaunchError, match=r"it is in us-east1-b, so set gcp\.zone"):
        reservations.describe(Listing(reservations=[{"name": "a", "zone": "zones/us-east1-b"}]), "p", "us-east1-c", "a")
    assert reservations.describe(Listing(), "p", "us-east1-c", "a") == Reservation(id="a")


def test_gcp_mounts_bring_their_grants_and_their_firewall_rule(cloud):
    network = {"ipAddresses": ["10.9.0.2"], "reservedIpRange": "10.9.0.0/29"}
    cloud.answers["getInstance"] = lambda given: {"networks": [network], "fileShares": [{"name": given["name"]}]}
    mounts = {
        "/data": "gs://corpus",
        "/out": {"bucket": "gs://results", "write": True},
        "/home/a/b": {"filestore": "team"},
    }
    commands = deployed(cloud, SHARED_VPC, mounts=mounts)["cpu"]["initialization_commands"][0]
    assert "/home/a/b nfs 10.9.0.2:/team rw" in " ".join(commands.replace("\\", "").split())
    grants = {
        (each["bucket"], each["role"]) for each in cloud.inputs("BucketIAMMember").values() if "object" in each["role"]
    }
    assert grants == {("corpus", "roles/storage.objectViewer"), ("results", "roles/storage.objectUser")}
    assert cloud.inputs("Firewall")["ray-network-filestore"]["sourceRanges"] == ["10.9.0.0/29"]


def test_a_tpu_has_rays_resources_and_a_request_that_compute_engine_takes():
    tpu = node_type(GCP, **group(machine="tpu7x-standard-4t"))
    assert {"TPU": 4, "TPU-v7x-8-head": 1, "accelerator_type:TPU-V7X": 1}.items() <= tpu["resources"].items()
    assert tpu["labels"]["ray.io/tpu-topology"] == "2x2x1"
    request = tpu["node_config"]
    assert ("tpu7x" in repr(request["disks"]), "hyperdisk" in repr(request["disks"])) == (True, True)
    assert (request["scheduling"]["onHostMaintenance"], list(compute_model.faults(request, {"$ref": "Instance"}))) == (
        "TERMINATE",
        [],
    )
