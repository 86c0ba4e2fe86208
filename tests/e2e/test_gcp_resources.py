"""What Pulumi makes on GCP, with the real Terraform provider. No node is launched."""

import pytest

from rayform.core.errors import LaunchError
from rayform.gcp.storage import GcsStore
from rayform.launch.storage import StorageRequest
from tests.rig import gcp_iam
from tests.rig.gcp_cloud import DEPLOYER, SHORT_BATCHES
from tests.specs import GCP

pytestmark = [pytest.mark.gcp, pytest.mark.extended]

SUBNET = "projects/host/regions/us-east1/subnetworks/shared"
IMAGE = "projects/images/global/images/base-3"


def test_from_a_new_network_to_an_overlapping_range_to_a_shared_vpc(gcp, gcp_project, monkeypatch):
    network = "https://www.googleapis.com/compute/v1/projects/host/global/networks/shared"
    monkeypatch.setitem(gcp.store, SUBNET, {"name": "shared", "network": network, "ipCidrRange": "10.9.0.0/16"})
    before, project = gcp.inventory(), gcp_project("networks", GCP)
    project.configure(**SHORT_BATCHES)

    def up(network, **group):
        project.configure(overrides={"launch": False, "gcp": {"network": network}, "workers": {"cpu": group}})
        project.up()
        return project.outputs()

    outputs = up({"cidr": "10.42.0.0/16"})
    gcp.add_prop(outputs["cluster_name"], outputs["subnet"])
    outputs = up({"cidr": "10.42.0.0/17"})
    assert gcp.store[outputs["subnet"]]["ipCidrRange"] == "10.42.0.0/17"
    assert gcp.instances() == gcp.deleted_in_use == []

    outputs = up({"subnet": SUBNET}, vm_image=IMAGE)
    assert outputs["network"] == "projects/host/global/networks/shared"
    for permission, resource in [("compute.subnetworks.use", SUBNET), ("compute.images.useReadOnly", IMAGE)]:
        assert gcp_iam.allowed(gcp, outputs["head_service_account"], permission, resource)
    project.destroy()
    assert gcp.inventory() == before


@pytest.fixture
def store(gcp, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", gcp.environment["REQUESTS_CA_BUNDLE"])
    place = {"project": "my-project", "region": "us-east1"}
    request = StorageRequest(target="gcp", place=place, name="rayform-kept", tags={"team": "ml"})
    yield GcsStore(request, {"access_token": DEPLOYER})
    gcp.storage.buckets.pop("rayform-kept", None)


def test_the_bucket_is_private_and_is_kept_and_found_again_while_it_holds_data(gcp, store):
    gcp.storage.add_bucket("rayform-kept-by-another-stack")
    assert not store.exists()
    assert store.ensure() == "gs://rayform-kept"
    del gcp.storage.buckets["rayform-kept-by-another-stack"]
    bucket = gcp.storage.buckets["rayform-kept"]
    assert bucket.is_uniform
    assert bucket.settings["iamConfiguration"]["publicAccessPrevention"] == "enforced"
    assert (bucket.project, bucket.settings["location"]) == ("my-project", "us-east1")

    bucket.objects["checkpoint"], bucket.settings["labels"] = (b"1", {}), {"owner": "me"}
    assert not store.remove_if_empty()
    assert store.ensure() == "gs://rayform-kept"
    assert bucket.settings["labels"] == {"owner": "me", "team": "ml"}

    del bucket.objects["checkpoint"]
    assert store.remove_if_empty()
    assert "rayform-kept" not in gcp.storage.buckets


def test_a_bucket_of_that_name_in_another_project_is_neither_used_nor_removed(gcp, store):
    theirs = gcp.storage.add_bucket("rayform-kept", project="another-project")
    with pytest.raises(LaunchError, match="rayform-kept exists, but not in the project my-project"):
        store.ensure()
    store.remove_if_empty()
    assert gcp.storage.buckets["rayform-kept"] is theirs
    assert "labels" not in theirs.settings
