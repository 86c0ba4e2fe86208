import pytest

from rayform.client.unrunnable import capacities_of, why_unrunnable
from rayform.node.messages import ClusterStatus, Demand
from tests.specs import config_of

pytestmark = pytest.mark.daily

WORKERS = {
    "cpu": {"machine": ["c5.xlarge", "c5.4xlarge"], "max": 2},
    "gpu": {"machine": "g4dn.xlarge", "max": 3, "labels": {"team": "ml"}},
    "off": {"machine": "p4d.24xlarge", "max": 0},
}


def reason(*bundles, strategy="", labels=()):
    config = config_of(workers=WORKERS)
    status = ClusterStatus(**config["metadata"]["rayform"], ray_running=True)
    demand = Demand(bundles=[{"resources": each, "labels": labels} for each in bundles], strategy=strategy)
    return why_unrunnable(demand, capacities_of(status, config))


@pytest.mark.parametrize(
    ("bundles", "options"),
    [
        ([{"CPU": 16}], {}),
        ([{"GPU": 0.1}] * 30, {"strategy": "PACK"}),
        ([{"CPU": 1}] * 5, {"strategy": "STRICT_SPREAD"}),
        ([{"GPU": 1, "accelerator_type:T4": 0.001}], {}),
        ([{"CPU_group_abc": 64, "bundle_group_abc": 0.001}], {}),
        ([{"node:10.0.0.1": 0.001}], {"labels": [{"key": "ray.io/node-id", "values": ["abc"]}]}),
        ([{"CPU": 16}], {"labels": [{"key": "team", "values": ["ml"], "excludes": True}]}),
    ],
)
def test_work_that_only_waits_for_a_node_is_no_problem(bundles, options):
    assert reason(*bundles, **options) is None


@pytest.mark.parametrize(
    ("bundles", "options", "ending"),
    [
        ([{"GPU": 8}], {}, "it needs 8 GPU on one node, and the largest has 1 GPU"),
        ([{"GPU": 1, "CPU": 16}], {}, "it needs 16 CPU and 1 GPU on one node, and no group has that"),
        ([{"accelerator_type:A100": 0.001}], {}, "and no group has any accelerator_type:A100"),
        (
            [{"CPU": 1}],
            {"labels": [{"key": "team", "values": ["web"]}]},
            "the label team=web on one node, and no group has that",
        ),
        ([{"GPU": 1}] * 2, {"strategy": "STRICT_PACK"}, "it needs 2 GPU on one node, and the largest has 1 GPU"),
        ([{"GPU": 1}] * 4, {"strategy": "PACK"}, "4 times 1 GPU, and the cluster at its largest has room for 3"),
        ([{"CPU": 1}] * 6, {"strategy": "STRICT_SPREAD"}, "has room for 5"),
    ],
)
def test_work_that_no_node_would_take_is_named_with_the_reason(bundles, options, ending):
    assert reason(*bundles, **options).endswith(ending)
