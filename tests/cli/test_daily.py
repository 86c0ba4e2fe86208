from rayform.aws.doctor import quota_of
from rayform.daily.doctor import vcpus_at_most
from rayform.daily.fleet_head import health_of
from rayform.gcp.doctor import of_quotas
from rayform.launch.status import Status
from rayform.render.changes import Effect, Fingerprint, classify
from tests.launch.fakes import FakeFleet, request_of
from tests.rig.paths import REPOSITORY
from tests.specs import config_of, spec_of

DEV, GPU = REPOSITORY / "ray_configs/dev.yaml", REPOSITORY / "ray_configs/gcp-gpu.yaml"


def health(*node_types, **facts):
    metadata = request_of(DEV, workers={"cpu": {"min": 1}}).metadata
    nodes = [{"id": "a", "instance": "i", "ip": "", "node_type": each} for each in node_types]
    running = {"ray_running": True, "autoscaler_running": True}
    return health_of(Status(**metadata | running | facts, nodes=nodes), FakeFleet())


def test_health_says_what_is_wrong_and_why_a_group_does_not_grow():
    assert health("head", "cpu").problems == []
    assert health("head", "cpu", "cpu", demand=1).not_scaling == ["group cpu is at its max"]
    short = health("head", troubles={"cpu": {"refusals": {"cpu": "VcpuLimitExceeded"}}})
    assert (short.problems, short.not_scaling) == (["group cpu has 0 of 1 nodes"], ["group cpu: VcpuLimitExceeded"])
    assert "autoscaler is not running" in health("head", "cpu", autoscaler_running=False).problems[0]


def test_aws_quotas_count_each_group_once_on_its_largest_machine():
    gpu = {"machine": ["g4dn.xlarge", "g5.2xlarge"], "spot": {"fallback": True}, "max": 3}
    needs = vcpus_at_most(spec_of(DEV, workers={"gpu": gpu}), quota_of)
    assert needs == {"L-1216C47A": 2 + 2 * 2, "L-3819A6DF": 24, "L-DB2E81BA": 24}


def test_gcp_spot_machines_count_as_others_until_they_have_a_quota():
    def results(**limits):
        return [(each.subject, each.result) for each in of_quotas(spec_of(GPU), limits)]

    assert results(CPUS=31, PREEMPTIBLE_CPUS=0) == [("quota CPUS", "failed")]
    assert results(CPUS=16, PREEMPTIBLE_CPUS=16) == [("quota CPUS", "ok"), ("quota PREEMPTIBLE_CPUS", "ok")]


def test_turning_monitoring_on_rebuilds_the_head():
    old, new = (
        Fingerprint(**config_of(DEV, monitoring=on)["metadata"]["rayform"]["fingerprint"]) for on in (False, True)
    )
    assert classify(old, new).effect == Effect.REBUILD
