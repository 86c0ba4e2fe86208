import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rayform.core.names import cluster_name
from rayform.gcp import names
from rayform.gcp.api_schema import faults
from rayform.gcp.known_errors import KNOWN_ERRORS
from rayform.gcp.provider import GcpNodeProvider
from tests.specs import GCP, config_of, problems_of

OWN_IMAGE = "projects/my-project/global/images/nvidia-proprietary"


def worker(**group):
    return config_of(GCP, workers={"cpu": group})["available_node_types"]["cpu"]


def test_every_option_is_a_valid_instance():
    attached = {"gpu": "T4", "local_ssds": 2, "capacity_reservation": "mine"}
    for group in (attached, {"machine": "n2-standard-8", "placement_group": True}, {"spot": True}):
        assert list(faults(worker(**group)["node_config"], {"$ref": "Instance"})) == []


def test_the_schema_check_refuses_scheduling_as_a_list():
    assert list(faults({"scheduling": [{"preemptible": True}]}, {"$ref": "Instance"}))


@pytest.mark.parametrize(
    ("group", "resources", "attached"),
    [
        ({"gpu": {"type": "nvidia-tesla-t4", "count": 2}}, {"CPU": 8, "GPU": 2, "accelerator_type:T4": 1}, True),
        ({"machine": "a2-highgpu-4g"}, {"CPU": 48, "GPU": 4, "accelerator_type:A100": 1}, False),
        ({"machine": "g2-standard-8", "gpu": "l4"}, {"CPU": 8, "GPU": 1, "accelerator_type:L4": 1}, False),
        ({"machine": "custom-6-23040", "gpu": "V100", "vm_image": OWN_IMAGE}, {"CPU": 6, "GPU": 1}, True),
    ],
)
def test_gpus(group, resources, attached):
    node_type = worker(**group)
    assert resources.items() < node_type["resources"].items()
    assert ("guestAccelerators" in node_type["node_config"]) == attached
    assert node_type["node_config"]["scheduling"]["onHostMaintenance"] == "TERMINATE"
    assert "nvidia" in node_type["node_config"]["disks"][0]["initializeParams"]["sourceImage"]


def test_a_preempted_node_is_deleted():
    assert worker(spot=True)["node_config"]["scheduling"]["instanceTerminationAction"] == "DELETE"


def test_local_ssds_become_the_scratch_folder():
    node_type = worker(local_ssds=2)
    assert [disk["type"] for disk in node_type["node_config"]["disks"]] == ["PERSISTENT", "SCRATCH", "SCRATCH"]
    assert "/scratch 'nvme_card[0-9]*'" in node_type["initialization_commands"][0]


def test_a_new_arm_machine_gets_its_image_and_disk_type():
    boot = worker(machine="c4a-standard-4")["node_config"]["disks"][0]["initializeParams"]
    assert boot["sourceImage"].endswith("arm64")
    assert boot["diskType"].endswith("hyperdisk-balanced")


def test_raw_metadata_does_not_take_the_key_away():
    items = worker(node_config={"metadata": {"items": [{"key": "a", "value": "b"}]}})["node_config"]["metadata"][
        "items"
    ]
    assert {"ssh-keys", "a"} < {item["key"] for item in items}


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({"machine": "n2-standard-8", "gpu": "T4"}, "T4 fits N1 machines only"),
        ({"gpu": "A100"}, "use machine a2-highgpu-1g"),
        ({"gpu": {"type": "T4", "count": 3}}, "takes 1, 2, 4 of T4, not 3"),
        ({"machine": "n1-standard-16", "gpu": "V100"}, "fits at most 12 vCPUs"),
        ({"machine": "g2-standard-8", "gpu": "T4"}, "comes with 1 x L4"),
        ({"gpu": "nvidia-tesla-t5"}, "did you mean nvidia-tesla-t4?"),
        ({"machine": "n1-standrd-8"}, "did you mean n1-standard-8?"),
        ({"machine": "v6e-4"}, "set machine to ct6e-standard-4t"),
        ({"machine": "v5litepod-16"}, "v5litepod-16 is a multi-host TPU slice"),
        ({"machine": "n1-standard-8", "fast_network": True}, "has no fast network"),
        ({"node_config": {"acceleratorType": "v4-8"}}, "has no machine for a v4-8"),
        ({"node_config": {"scheduling": [{"preemptible": True}]}}, "must be a mapping"),
        ({"machine": "e2-standard-4", "local_ssds": 1}, "takes none"),
        ({"machine": "g4-standard-48", "local_ssds": 1}, "g4-standard-48 takes 4, not 1"),
        ({"machine": "n2d-highmem-32", "local_ssds": 1}, "takes 2, 4, 8, 16 or 24, not 1"),
        ({"machine": "n2-standard-32", "local_ssds": 2}, "takes 4, 8, 16 or 24, not 2"),
        ({"machine": "n2-custom-12-49152", "local_ssds": 1}, "takes 2, 4, 8, 16 or 24, not 1"),
        ({"machine": ["n2-standard-8", "c2-standard-60"], "local_ssds": 4}, "c2-standard-60 takes 8, not 4"),
        ({"gpu": "T4", "local_ssds": 24}, "with a T4 takes 1, 2, 3, 4, 5, 6, 7, 8 or 16, not 24"),
        ({"machine": "c3-standard-8-lssd", "local_ssds": 2}, "comes with its own"),
        ({"gpu": "P100"}, "'P100' was shut down"),
        ({"gpu": "nvidia-tesla-p100"}, "was shut down"),
        ({"gpu": "V100"}, "cannot drive V100"),
        ({"gpu": "P4"}, "cannot drive P4"),
        ({"placement_group": True}, "no compact placement for n1-standard-8"),
        ({"machine": "c4a-standard-4", "placement_group": True}, "no compact placement"),
        ({"machine": "a3-highgpu-2g"}, "a3-highgpu-2g is not sold on demand"),
        ({"gpu": "H100"}, "use machine a3-highgpu-1g with spot: true"),
        ({"spot": {"max_price": 1}}, "take no bid"),
        ({"ami": "ami-0000000a"}, "has no effect on the gcp target"),
    ],
)
def test_one_mistake_gives_one_message(group, message):
    (problem,) = problems_of(GCP, workers={"cpu": group})
    assert message in problem


@pytest.mark.parametrize(
    "group",
    [
        {"local_ssds": 24},
        {"machine": "g2-standard-32", "local_ssds": 1},
        {"machine": "n2d-standard-224", "local_ssds": 8},
        {"machine": "a3-highgpu-1g", "spot": {"fallback": True}},
        {"machine": "a3-highgpu-1g", "node_config": {"scheduling": {"provisioningModel": "FLEX_START"}}},
        {"machine": "z3-highmem-192-highlssd-metal", "placement_group": True},
        {"machine": ["e2-small", "c4-standard-2", "h3-standard-88", "m3-ultramem-32", "c4d-highmem-8-lssd"]},
    ],
)
def test_what_compute_engine_takes_passes_offline(group):
    assert worker(**group)["resources"]["CPU"] > 0


def test_a_machines_own_local_ssds_become_the_scratch_folder():
    assert "nvme_card" in worker(machine="c3-standard-8-lssd")["initialization_commands"][0]


def test_a_refused_combination_ends_the_wait_at_once():
    refusal = "Number of local SSDs for an instance of type n2d-highmem-32 should be one of [0, 2, 4], while [1] is"
    assert [each.lasting_after for each in KNOWN_ERRORS if re.search(each.pattern, refusal)] == [0]


@given(st.from_regex(r"[a-z][a-z0-9]{0,39}", fullmatch=True), st.text(min_size=1))
def test_names_fit_and_do_not_collide(name, stack):
    clusters = [cluster_name(name, stack + end, "project") for end in "ab"]
    accounts = {names.account_id(cluster, kind) for cluster in clusters for kind in ("head", "worker")}
    assert len(accounts) == 4
    assert all(re.fullmatch(r"[a-z][a-z0-9-]{4,28}[a-z0-9]", account) for account in accounts)
    assert len(f"ray-{clusters[0]}-worker-12345678-compute") <= 63


def test_a_long_groups_fallbacks_still_fit_in_a_label():
    group = {"machine": ["n1-standard-8", "n2d-standard-128", "n2d-standard-224"], "spot": {"fallback": True}, "max": 1}
    node_types = config_of(GCP, workers={"g" * 40: group, "cpu": None})["available_node_types"]
    assert len(node_types) == 7
    assert max(map(len, node_types)) <= 63


def test_the_token_stays_out_of_the_heads_config_which_needs_no_rayform(monkeypatch):
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "THE-TOKEN")
    config = config_of(GCP)
    provider = GcpNodeProvider(config["provider"], "train-dev")
    assert provider.credentials().token == "THE-TOKEN"
    on_head = provider.prepare_for_head_node(provider.bootstrap_config(config))
    assert on_head["provider"]["type"] == "gcp"
    assert "THE-TOKEN" not in repr([config, on_head])
