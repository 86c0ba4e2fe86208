import re

import pulumi
import pytest
import yaml

from rayform import RayCluster
from rayform.core.names import digest
from rayform.gcp import credentials
from rayform.gcp.network import IAP_RANGE, Network, NetworkArgs
from rayform.spec.load import merge
from tests.specs import GCP, config_of


def deploy(cloud, **changes):
    return cloud.run(lambda: RayCluster("ray", merge(GCP, changes)).outputs)


def network(cloud, **args):
    made = NetworkArgs(cluster_name="c", project="my-project", region="us-east1", accounts=["head", "worker"], **args)
    cloud.run(lambda: Network("n", made).subnet)
    return cloud.inputs("Firewall")


def test_the_firewall_admits_the_cluster_and_iap_only(cloud):
    rules = network(cloud)
    assert all(rule["targetServiceAccounts"] == ["head", "worker"] for rule in rules.values())
    assert rules["n-within"]["sourceServiceAccounts"] == ["head", "worker"]
    assert [rule["sourceRanges"] for rule in rules.values() if "allows" in rule and "sourceRanges" in rule] == [
        [IAP_RANGE]
    ]
    assert not cloud.all("RouterNat")


def test_private_nodes_get_cloud_nat(cloud):
    network(cloud, private=True)
    assert cloud.one("RouterNat")["router"] == cloud.one("Router")["name"]


def test_a_private_node_can_hold_thousands_of_connections_to_one_server(cloud):
    network(cloud, private=True)
    nat = cloud.one("RouterNat")
    # Compute Engine refuses dynamic ports beside endpoint-independent mapping.
    assert (nat["enableDynamicPortAllocation"], nat["enableEndpointIndependentMapping"]) == (True, False)
    assert nat["minPortsPerVm"] > 64
    assert nat["maxPortsPerVm"] > 2000


def test_a_subnet_with_its_own_range_is_still_found_in_an_older_state(cloud):
    network(cloud, cidr="10.7.0.0/16")
    (subnet,) = cloud.all("Subnetwork")
    assert f"n-nodes-{digest('10.7.0.0/16', 4)}" in [alias.name for alias in subnet.options.aliases]
    assert subnet.inputs["name"] == f"c-nodes-{digest('10.7.0.0/16', 4)}"


def test_resource_manager_is_enabled_before_the_apis_that_need_it(cloud):
    deploy(cloud)
    waits = {each.inputs["service"]: each.options.depends_on or [] for each in cloud.all("Service")}
    assert waits.pop("cloudresourcemanager.googleapis.com") == []
    assert {first._name for (first,) in waits.values()} == {"ray-services-cloudresourcemanager"}


@pytest.mark.parametrize(("machine", "policy"), [("c2-standard-8", None), ("g2-standard-8", "TERMINATE")])
def test_in_a_placement_group_only_machines_that_cannot_migrate_stop_for_maintenance(machine, policy):
    config = config_of(GCP, workers={"cpu": {"machine": machine, "placement_group": True}})
    assert config["available_node_types"]["cpu"]["node_config"]["scheduling"].get("onHostMaintenance") == policy


@pytest.mark.parametrize(
    ("image", "grant_images", "granted"),
    [
        ("images/global/images/base-3", True, [("images", "base-3")]),
        ("images/global/images/family/base", True, [("images", "base-v1")]),
        ("images/global/images/base-3", False, []),
        ("my-project/global/images/base-3", True, []),
        ("debian-cloud/global/images/family/debian-13", True, []),
    ],
)
def test_the_head_may_use_a_workers_image_from_another_private_project(cloud, image, grant_images, granted):
    identity = {"grant_images": grant_images}
    deploy(cloud, workers={"cpu": {"vm_image": f"projects/{image}"}}, gcp={"identity": identity})
    assert [(each["project"], each["image"]) for each in cloud.inputs("ImageIamMember").values()] == granted


def test_no_two_bucket_grants_are_equal_as_removing_one_would_revoke_both(cloud):
    deploy(cloud, buckets={"read": ["data/a", "data/b"], "write": ["data/c"]}, storage="gs://data/c")
    grants = [repr(each) for each in cloud.inputs("BucketIAMMember").values()]
    assert len(set(grants)) == len(grants) == 2 * 4


def test_a_changed_prefix_condition_is_granted_before_the_old_one_goes(cloud):
    deploy(cloud, buckets={"write": ["data/c"]})
    conditional = [each for each in cloud.all("BucketIAMMember") if "condition" in each.inputs]
    assert [bool(each.options.delete_before_replace) for each in conditional] == [False, False]


def test_a_stack_gets_no_bucket_unasked(cloud):
    assert "storage_url" not in deploy(cloud)
    assert not cloud.all("Storage") + cloud.all("BucketIAMMember")


@pytest.mark.parametrize("storage", [True, "gs://mine/results"])
def test_nodes_are_told_of_the_storage_and_may_write_there(cloud, storage):
    outputs = deploy(cloud, name="google", storage=storage)
    url = outputs["storage_url"]
    assert len(cloud.all("Storage")) == (storage is True)
    assert url == storage or re.fullmatch(r"gs://(?!.*google)rayform-[a-z0-9-]{1,55}", url)
    assert f"RAYFORM_STORAGE: {url}" in outputs["ray_cluster_yaml"]
    writers = [each for each in cloud.inputs("BucketIAMMember").values() if each["role"].endswith("objectUser")]
    assert [each["bucket"] for each in writers] == [url.split("/")[2]] * 2


def test_in_a_shared_vpc_the_rules_and_the_grant_go_to_the_host_project(cloud):
    subnet = "projects/host/regions/us-east1/subnetworks/shared"
    assert (
        deploy(cloud, gcp={"network": {"subnet": f"https://www.googleapis.com/compute/v1/{subnet}"}})["subnet"]
        == subnet
    )
    assert {rule["project"] for rule in cloud.inputs("Firewall").values()} == {"host"}
    assert cloud.one("SubnetworkIAMMember")["project"] == "host"
    assert not cloud.all("Subnetwork")


def test_grants_are_additive_and_come_from_the_spec(cloud):
    deploy(
        cloud,
        buckets={"read": ["gs://corpus"], "write": ['results/a"b']},
        software={"image": "us-docker.pkg.dev/deeplearning-platform-release/gcr.io/base"},
        workers={"cpu": {"image": "us-east1-docker.pkg.dev/other/ml/train:1"}},
    )
    assert not [each for each in cloud.resources.values() if each.type.endswith(("Binding", "IAMPolicy"))]
    buckets = {each["role"]: each for each in cloud.inputs("BucketIAMMember").values()}
    assert "condition" not in buckets["roles/storage.objectViewer"]
    assert '/buckets/results/objects/a\\"b/")' in buckets["roles/storage.objectUser"]["condition"]["expression"]
    pull = cloud.one("RepositoryIamMember")
    assert (pull["project"], pull["location"], pull["repository"]) == ("other", "us-east1", "ml")
    assert "worker@" in pull["member"]
    assert {each["disableOnDestroy"] for each in cloud.inputs("Service").values()} == {False}


def test_the_zone_is_asked_for_types_that_the_catalog_lacks_or_that_it_does_not_offer(cloud):
    offered = [{"name": name, "guestCpus": 6, "memoryMb": 1000} for name in ("z9-large", "n2-standard-4")]
    cloud.answers["getMachineTypes"] = lambda _: {"machineTypes": offered}
    config = yaml.safe_load(deploy(cloud, workers={"cpu": {"machine": "z9-large"}})["ray_cluster_yaml"])
    assert config["available_node_types"]["cpu"]["resources"]["CPU"] == 6
    with pytest.raises(pulumi.RunError, match="n1-standard-8 is not offered in us-east1-c"):
        deploy(cloud)


def test_the_launcher_impersonates_the_providers_account(monkeypatch):
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "from the environment")
    assert credentials.load({"access_token": "from the stack"}).token == "from the stack"
    assert credentials.load({"impersonate_service_account": "deploy@p"}).service_account_email == "deploy@p"
