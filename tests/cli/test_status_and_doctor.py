import time

import pytest

from rayform.aws.quotas import quotas_used
from rayform.cli.status import print_health
from rayform.client.health import Health, ShownNode, health_of
from rayform.core.changes import Effect, classify
from rayform.core.quotas import needs_at_least, needs_at_most
from rayform.gcp.doctor import of_quotas
from rayform.node.messages import ClusterStatus
from rayform.spec.load import merge
from tests.launch.fakes import FakeFleet, request_of
from tests.rig.paths import REPOSITORY
from tests.specs import GCP, spec_of

DEV = REPOSITORY / "ray_configs/dev.yaml"


def health(*node_types, **facts):
    request = request_of(DEV, workers={"cpu": {"min": 1}})
    metadata = request.outline.model_dump()
    nodes = [{"id": "a", "instance": "i", "ip": "", "node_type": each} for each in node_types]
    running = {"ray_running": True, "autoscaler_running": True}
    return health_of(ClusterStatus(**metadata | running | facts, nodes=nodes), FakeFleet(), request.config)


def test_health_says_what_is_wrong_and_why_a_group_does_not_grow():
    assert health("head", "cpu").problems == []
    assert health("head", "cpu", "cpu", demand=1).not_scaling == ["group cpu is at its max"]
    short = health("head", troubles={"cpu": {"refusals": {"cpu": "VcpuLimitExceeded"}}})
    assert (short.problems, short.not_scaling) == (["group cpu has 0 of 1 nodes"], ["group cpu: VcpuLimitExceeded"])
    assert "autoscaler is not running" in health("head", "cpu", autoscaler_running=False).problems[0]


@pytest.mark.faults
@pytest.mark.parametrize(
    ("facts", "problem"),
    [
        ({"disk_free_mb": 3}, "the head's disk is full"),
        ({"dashboard_running": False}, "no job can be submitted"),
        ({"ray_running": False, "failure": "no port"}, "Ray is not running on the head; no port"),
        ({"heartbeats": {"head": {"time": 900}}}, "the head's agent is not running"),
        ({"heartbeats": {"head": {"time": 999, "autoscaler_silent_for": 99}}}, "has done nothing for 99 s"),
        ({"heartbeats": {"head": {"time": 999, "unsure_because": "why"}}}, "cannot tell whether the cluster is busy"),
        ({"heartbeats": {"head": {"time": 999}, "a": {"time": 880}}}, "the agent of i has been silent for 2m"),
        ({"heartbeats": {"head": {"time": 999}, "a": {"time": 999, "disk_free_mb": 0}}}, "the disk of i is full"),
        ({"budget": {"total": 5}, "ledger": {"until": 400}}, "not counted its machines for 10m"),
    ],
)
def test_health_knows_of_disks_and_agents(facts, problem):
    (found,) = health("head", "cpu", time=1000, **facts).problems
    assert problem in found


def test_aws_quotas_count_each_group_once_on_its_largest_machine():
    gpu = {"machine": ["g4dn.xlarge", "g5.2xlarge"], "spot": {"fallback": True}, "max": 3}
    needs = needs_at_most(spec_of(DEV, workers={"gpu": gpu}), quotas_used)
    assert needs == {"L-1216C47A": 2 + 2 * 2, "L-3819A6DF": 24, "L-DB2E81BA": 24}


def test_what_is_surely_needed_counts_each_group_at_its_min_on_its_smallest_machine():
    gpu = {"machine": ["g5.2xlarge", "g4dn.xlarge"], "min": 2, "max": 3}
    either = gpu | {"spot": {"fallback": True}}
    needs = needs_at_least(spec_of(DEV, workers={"cpu": None, "gpu": gpu, "either": either}), quotas_used)
    assert needs == {"L-1216C47A": 2, "L-DB2E81BA": 8}


def gcp_verdicts(limits, usage=0, running=(), **changes):
    gpus = {"machine": "n1-standard-8", "gpu": {"type": "T4", "count": 2}, "spot": True, "max": 2}
    spec = spec_of(merge(GCP, {"head": {"machine": "e2-standard-16"}, "workers": {"cpu": gpus}}), **changes)
    found = of_quotas(spec, {metric: {"limit": limit, "usage": usage} for metric, limit in limits.items()}, running)
    return {each.key[0].rpartition("(")[2][:-1]: each.severity for each in found}


def test_gcp_spot_machines_count_as_others_until_they_have_a_quota():
    none = {"CPUS": 31, "PREEMPTIBLE_CPUS": 0, "NVIDIA_T4_GPUS": 3, "PREEMPTIBLE_NVIDIA_T4_GPUS": 0}
    assert gcp_verdicts(none) == {"CPUS": "error", "NVIDIA_T4_GPUS": "error"}
    granted = {"CPUS": 16, "PREEMPTIBLE_CPUS": 16, "PREEMPTIBLE_NVIDIA_T4_GPUS": 4}
    assert gcp_verdicts(granted) == dict.fromkeys(granted, "ok")


def test_gcp_quotas_that_a_new_project_meets_first():
    needed = {"GPUS_ALL_REGIONS": 4, "CPUS_ALL_REGIONS": 32, "SSD_TOTAL_GB": 300, "IN_USE_ADDRESSES": 3, "INSTANCES": 3}
    assert dict.fromkeys(needed, "ok").items() < gcp_verdicts(needed).items()
    one_short = {metric: limit - 1 for metric, limit in needed.items()}
    assert dict.fromkeys(needed, "error").items() < gcp_verdicts(one_short).items()
    assert "IN_USE_ADDRESSES" not in gcp_verdicts(one_short, gcp={"network": {"private": True}})
    assert gcp_verdicts({}) == {"CPUS": "warning", "NVIDIA_T4_GPUS": "warning"}


@pytest.mark.daily
def test_gcp_quotas_lose_what_other_machines_use_and_cover_local_disks():
    assert gcp_verdicts({"CPUS": 32}, usage=16, running=["head"])["CPUS"] == "ok"
    assert gcp_verdicts({"CPUS": 32}, usage=17, running=["head"])["CPUS"] == "error"
    disks = {"workers": {"cpu": {"local_ssds": 2}}}
    assert gcp_verdicts({"LOCAL_SSD_TOTAL_GB": 1499}, **disks)["LOCAL_SSD_TOTAL_GB"] == "error"


@pytest.mark.daily
def test_a_busy_cluster_shows_the_time_until_after_and_an_idle_one_that_until_idle():
    beat = {"time": 999, "ends_at": 1060, "ends_because": "shutdown.idle has passed", "ends_by": 5000}
    assert health("head", "cpu", time=1000, heartbeats={"head": beat}).seconds_left == 60
    assert health("head", "cpu", time=1000, heartbeats={"head": beat | {"in_use": "a job"}}).seconds_left == 4000


@pytest.mark.daily
def test_the_table_shows_each_nodes_machine_and_use(capsys):
    in_use = {"cpu_percent": 37, "gpu_percent": 91, "memory_bytes": [2**31, 2**34], "disk_bytes": [2**33, 2**36]}
    facts = {"resources": {"CPU": 4, "GPU": 1}, "free": {"CPU": 3}, "in_use": in_use, "started": time.time() - 7230}
    node = ShownNode(
        id="a", instance="i-1", node_type="gpu--g5", ip="10.0.0.1", machine="g5.xlarge", market="spot", **facts
    )
    print_health(Health(nodes=[node]))
    shown = " ".join(capsys.readouterr().out.split())
    assert "i-1 gpu g5.xlarge spot 10.0.0.1 2h " in shown
    assert "i-1 1/4 37% 1/1 91% 2.0/16 GiB 8.0/64 GiB" in shown


def test_turning_monitoring_on_rebuilds_the_head():
    old, new = (request_of(DEV, monitoring=on).outline for on in (False, True))
    assert classify(old.fingerprint, new).effect == Effect.REBUILD
