import pulumi
import pytest
import yaml

from rayform import RayCluster
from rayform.gcp import credentials
from rayform.gcp.network import IAP_RANGE, Network, NetworkArgs
from rayform.spec.load import merge
from tests.specs import GCP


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
