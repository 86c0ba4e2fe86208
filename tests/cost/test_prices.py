"""`rayform cost`, and what `check` says of a budget."""

import json
import time

import boto3
import pytest
import yaml
from botocore.exceptions import NoCredentialsError
from click.testing import CliRunner
from werkzeug import Request

from rayform.aws import account, prices
from rayform.cli import main
from rayform.gcp.catalog import catalog
from rayform.gcp.prices import _table
from rayform.spec.load import merge
from tests.rig import aws_prices
from tests.rig.aws_cloud import Call
from tests.rig.serving import serve
from tests.specs import AWS, GCP, LOCAL, SLURM, config_of, problems_of, spec_of

pytestmark = pytest.mark.cost
EXTRAS = 100 * aws_prices.GP3 / 730 + 0.005


@pytest.fixture
def asked(monkeypatch):
    """Serves the rig's prices, and lists the calls. With None in the list, AWS cannot be reached."""
    calls = []

    @Request.application
    def answer(request):
        calls.append(call := Call.of(request))
        if call.action == "GetProducts":
            return aws_prices.get_products(call.parameters)
        return aws_prices.spot_price_history(call.parameters, "us-west-2")

    def client(service, region):
        if None in calls:
            raise NoCredentialsError
        return boto3.client(service, region, endpoint_url=url, aws_access_key_id="a", aws_secret_access_key="b")

    url = serve(answer, address="127.0.0.1")
    monkeypatch.setattr(account, "clients_for", lambda region, provider: client)
    return calls


@pytest.fixture
def cost(tmp_path):
    def run(source, as_json=True, **changes):
        (tmp_path / "spec.yaml").write_text(yaml.safe_dump(merge(source, changes)))
        result = CliRunner().invoke(main, ["cost", str(tmp_path / "spec.yaml"), *["--json"] * as_json])
        assert result.exit_code == 0, result.output
        return json.loads(result.output) if as_json else result.output

    return run


def figures(found):
    return [found[f"hourly_{name}"] for name in ("idle", "min", "max")]


def test_on_aws_the_floor_has_the_first_choice_and_the_ceiling_the_dearest(asked, cost):
    group = {"machine": ["c5.large", "c5.4xlarge"], "spot": {"fallback": True}, "min": 2}
    head = aws_prices.on_demand("m6i.xlarge") + EXTRAS
    first, dearest = aws_prices.spot("c5.large", "c") + EXTRAS, aws_prices.on_demand("c5.4xlarge") + EXTRAS
    expected = [0, head + 2 * first, head + 4 * dearest]
    assert figures(cost(AWS, workers={"cpu": group})) == pytest.approx(expected, abs=1e-5)


def test_a_bid_the_zones_nat_and_further_disks_count(asked, cost):
    disk = {"DeviceName": "/dev/sdb", "Ebs": {"VolumeSize": 730}}
    workers = {
        "cpu": {"spot": {"max_price": 0.01}},
        "b": {"machine": "c5.large", "spot": True, "max": 1, "node_config": {"BlockDeviceMappings": [disk]}},
    }
    found = cost(AWS, aws={"zones": ["us-west-2a"], "network": {"private": True}}, workers=workers)
    assert found["hourly_idle"] == pytest.approx(aws_prices.NAT + 0.005)
    one = [found["groups"][name]["first_choice"] - (EXTRAS - 0.005) for name in workers]
    assert one == pytest.approx([0.01, aws_prices.spot("c5.large", "a") + 0.116], abs=1e-5)


def test_prices_are_asked_for_once_and_old_ones_stand_in_when_aws_does_not_answer(asked, cost, monkeypatch):
    first, count = figures(cost(AWS)), len(asked)
    assert (figures(cost(AWS)), len(asked)) == (first, count)
    asked.append(None)
    now = time.time()
    monkeypatch.setattr(prices.time, "time", lambda: now + 5 * 86400)
    assert figures(cost(AWS)) == first
    monkeypatch.setattr(prices.time, "time", lambda: now + 50 * 86400)
    assert figures(cost(AWS)) == [0, None, None]


def test_an_unknown_price_is_unknown_and_a_groups_own_takes_its_place(asked, cost):
    asked.append(None)
    assert figures(cost(AWS, head={"price": 1})) == [0, 1.005, None]
    shown = cost(AWS, as_json=False, head={"price": 1})
    assert all(text in shown for text in ("unknown at max", "Unable to locate credentials", "traffic"))
    assert figures(cost(AWS, head={"price": 1}, workers={"cpu": {"price": 2}})) == [0, 1.005, 9.025]


def test_gcp_is_priced_offline_with_gpus_local_disks_and_spot(cost):
    gpu = {"spot": True, "gpu": "T4", "local_ssds": 2, "min": 1, "max": 1}
    found, table = cost(GCP, workers={"cpu": gpu}), _table("us-east1")[1]
    machine, local = (float(table[item].split()[1]) for item in ("n1-standard-8", "local-ssd"))
    expected = machine + 0.35 + (100 * 0.1 + 750 * local) / 730 + 0.0025
    assert found["groups"]["cpu"]["first_choice"] == pytest.approx(expected, abs=1e-5)
    assert 0.19 < found["groups"]["head"]["first_choice"] < 0.23
    assert "list prices of 20" in found["source"]


def test_the_table_prices_nearly_every_machine_of_the_catalog():
    without_tpus = {name for name, machine in catalog().items() if not machine.tpus}
    assert len(without_tpus & _table("us-central1")[1].keys()) > 0.95 * len(without_tpus)


def test_slurm_gets_node_hours_and_gpu_hours(cost):
    found = cost(SLURM, slurm={"time": "90m", "gpus": "a100:4"})
    assert (found["node_hours"], found["gpu_hours"], found["hourly_max"]) == (3, 12, None)


@pytest.mark.parametrize("source", [AWS, GCP, LOCAL])
def test_a_minimum_that_is_over_the_hourly_cap_is_an_error(source, cost, asked):
    changes = {"head": {"price": 1}, "workers": {"cpu": {"price": 30, "min": 1}}}
    (problem,) = problems_of(source, budget={"hourly": 30}, **changes)
    assert "budget.hourly: the head and the minimum workers cost $31.0" in problem
    assert spec_of(source, budget={"hourly": 32}, **changes)
    assert "error: budget.hourly" in cost(source, as_json=False, budget={"hourly": 30}, **changes)


def test_a_cap_needs_every_price():
    (problem,) = problems_of(GCP, budget={"total": 5}, workers={"cpu": {"machine": "a4-highgpu-8g"}})
    assert "workers.cpu.price: the budget needs the price of a node with a4-highgpu-8g" in problem


def test_a_price_that_was_looked_up_is_not_in_the_config(asked, cost):
    before = config_of(budget={"hourly": 40})
    cost(AWS)
    assert config_of(budget={"hourly": 40}) == before
