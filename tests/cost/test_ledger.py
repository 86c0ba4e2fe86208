"""The record of spending, and the caps that the head and the launcher keep with it."""

import json
import random
import threading
import time
from dataclasses import replace

import pytest

from rayform.core.cost import own_prices
from rayform.core.errors import LaunchError
from rayform.launch.drift import check_drift
from rayform.launch.spending import Spending
from rayform.launch.workspace import Workspace
from rayform.node import paths
from rayform.node.agent.messages import Heartbeat, Report
from rayform.node.ledger import LEDGER, Billed, Ledger
from rayform.node.messages import Demand, RayNode
from rayform.node.prices import PRICES, NodePrice, Prices
from rayform.node.ray_adapter.state import Refusal
from rayform.node.supervisor import head as supervisor
from rayform.node.supervisor.hourly_cap import OVER_BUDGET, HourlyCap
from rayform.node.supervisor.meter import Meter, current_prices
from rayform.node.supervisor.steering import read_troubles
from tests.launch import fakes
from tests.node.test_agent import BOOT, node  # noqa: F401
from tests.node.test_supervisor import STARTED, WORKERS, Head, head  # noqa: F401
from tests.specs import config_of

pytestmark = pytest.mark.cost
HOUR = 3600


def prices_of(standing=0, **rates):
    types = {name: NodePrice(group=name.partition("--")[0], by_zone={"": rate}) for name, rate in rates.items()}
    return Prices(node_types=types, standing=standing, looked_up=time.time())


@pytest.mark.parametrize(("lists_ended_nodes", "tolerance"), [(True, 1e-9), (False, 0.02)], ids=["aws", "gcp"])
def test_the_total_is_the_bill_through_short_lives_and_a_head_that_is_away_for_a_while(lists_ended_nodes, tolerance):
    chance, prices, ledger = random.Random(1), prices_of(standing=0.05, head=1, gpu=30), Ledger()
    starts = [1000 + chance.uniform(0, 6000) for _ in range(60)]
    nodes = [Billed(str(at), "gpu", "", at, at + chance.uniform(40, 600)) for at in starts]
    for now in [*range(1000, 4000, 10), *range(4045, 8200, 10), 8200]:
        seen = [each if each.end <= now else replace(each, end=None) for each in nodes if each.start <= now]
        seen = [each for each in seen if lists_ended_nodes or not each.end]
        ledger = Ledger.model_validate_json(ledger.model_dump_json())
        ledger.update([Billed("h", "head", "", 1000), *seen], prices, now)
    assert ledger.total == pytest.approx(2.1 + sum(30 * (n.end - n.start) / HOUR for n in nodes), rel=tolerance)


def test_the_nodes_of_a_destroyed_stack_and_the_hours_of_a_stopped_node_are_not_charged():
    ledger, prices = Ledger(), prices_of(head=1)
    ledger.update([Billed("old", "head", "", 10, 900), Billed("h", "head", "", 1000, None)], prices, 1000)
    ledger.update([Billed("h", "head", "", 1000, 1000 + HOUR)], prices, 9000)
    ledger.update([Billed("h", "head", "", 20_000)], prices, 20_000 + HOUR)
    assert ledger.total == pytest.approx(2)


def test_a_spot_node_pays_its_zones_price_as_it_moves():
    ledger, listing = Ledger(), [Billed("a", "cpu", "z1", HOUR)]
    for hours, price in [(1, 1), (2, 3), (3, 3)]:
        by_zone = {"z1": price, "z2": 9}
        ledger.update(listing, Prices(node_types={"cpu": NodePrice(group="cpu", by_zone=by_zone)}), hours * HOUR)
    assert ledger.total == pytest.approx(4)


def test_the_room_under_the_cap_leaves_enough_for_the_minimum_of_other_groups():
    prices = prices_of(standing=1, head=1, cpu=2, gpu=10)
    assert prices.room_for("gpu", 42, {"head": 1}, {"cpu": 0}) == 4
    assert prices.room_for("gpu", 42, {"head": 1, "cpu": 1}, {"cpu": 3}) == 3
    assert prices.room_for("unpriced", 42, {}, {}) == 0


def test_a_failed_look_up_does_not_take_a_known_price_from_the_head(head):  # noqa: F811
    paths.state(PRICES).write_text(prices_of(head=1, cpu=2).model_dump_json())
    sent = prices_of(head=5)
    sent.node_types["cpu"] = NodePrice(group="cpu")
    paths.sent(PRICES).write_text(sent.model_dump_json())
    assert {name: each.most for name, each in current_prices().node_types.items()} == {"head": 5, "cpu": 2}


def with_budget(first_price, ledger=None, **budget):
    paths.ray_config().write_text(json.dumps(config_of(workers=WORKERS, budget=budget)))
    paths.sent(PRICES).write_text(prices_of(head=1, cpu=first_price, gpu=first_price).model_dump_json())
    if ledger:
        paths.sent(LEDGER).write_text(ledger.model_dump_json())
    return Head()


def test_the_hourly_cap_limits_the_group_says_so_when_work_waits_and_moves_it_to_no_other_machine(head):  # noqa: F811
    capped = with_budget(10, hourly=35)
    nodes = [RayNode(id=str(n), instance="", node_type=name, ip="") for n, name in enumerate(["head", *["cpu"] * 3])]
    assert (capped.step(nodes=nodes[:1])[0], capped.step(nodes=nodes)[0], read_troubles()) == ((2, 3), (2, 3), {})
    refusals = frozenset([Refusal("cpu", f"1 more {OVER_BUDGET}", STARTED + 1)])
    assert capped.step(nodes=nodes, waiting=[Demand(bundles=[])], refusals=refusals) == [(2, 3), (0, 0)]
    assert read_troubles()["cpu"].over_budget == f"another node, at $10.00 an hour, {OVER_BUDGET} ($35.00)"
    assert with_budget(10, hourly=15).step(nodes=nodes)[0] == (2, 3), "a lower cap removes no node"


def test_groups_that_launch_at_once_and_are_not_listed_yet_stay_under_the_cap_together(head):  # noqa: F811
    with_budget(10, hourly=55)
    cap, created, refused = HourlyCap(), [], []

    def launch(node_type):
        try:
            cap.launch(
                node_type, 2, lambda: [Billed("h", "head", "", 0)], lambda n: (time.sleep(0.05), created.append(n))
            )
        except RuntimeError as error:
            refused.append(str(error))

    threads = [threading.Thread(target=launch, args=[name]) for name in ("cpu", "gpu", "cpu", "gpu")]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    launch("cpu")
    assert (sum(created), all(OVER_BUDGET in each for each in refused)) == (5, True)


def spent(dollars, rate=36, now=None):
    ledger, now = Ledger(), now or time.time()
    ledger.update([Billed("h", "head", "", now - dollars / rate * HOUR)], prices_of(head=rate), now)
    return ledger


def test_jobs_are_warned_once_at_80_percent_and_once_before_the_end(head):  # noqa: F811
    assert (early := with_budget(1, spent(79), total=100)).step()
    late = with_budget(1, spent(81), total=100)
    late.put_heartbeat = lambda *_: None
    for left in (400, 290, 280):
        late.step()
        late.supervisor.pass_on(Heartbeat(ends_by=STARTED + left, ends_by_because="it is used up"), STARTED)
    assert (again := Head()).step()
    assert early.told == again.told == []
    assert ["81% of budget.total" in late.told[0], *late.told[1:]] == [
        True,
        "rayform: in 290 s it is used up, and the cluster ends.",
    ]


def test_the_end_comes_just_before_the_total_but_not_in_the_middle_of_an_update(head):  # noqa: F811
    with_budget(1, spent(64), total=100)
    assert supervisor.report(None, Meter().ledger).budget_ends - time.time() == pytest.approx(HOUR - 30, abs=5)
    paths.state("updated").touch()
    assert supervisor.report(None, spent(150)).budget_ends - time.time() == pytest.approx(60, abs=5)


def test_the_agent_ends_the_cluster_at_the_total_though_its_supervisor_has_died(node):  # noqa: F811
    node.report = Report(BOOT, budget_ends=BOOT + 1000, in_use="job a is running")
    assert node.boot().wait(100)
    node.report, node.has_ray = None, False
    assert not node.boot().wait(1000)
    assert node.commands == [(BOOT + 1000, "end_cluster.py 'budget.total is used up'")]


def test_the_launcher_hands_the_ledger_on_and_starts_no_cluster_on_a_total_that_is_used_up(home):
    def spending(total):
        request = fakes.request_of(head={"price": 36}, budget={"total": total})
        return Spending(request, fakes.SECRETS, fleet)

    fleet, workspace = fakes.FakeFleet(), Workspace("train-dev")
    workspace.node.mkdir(parents=True)
    old_head = replace(fakes.node("h", "head"), launched=time.time() - HOUR)
    spending(100).hand_on(spending(100).ledger([old_head]))
    sent = Ledger.model_validate_json((workspace.node / LEDGER).read_text())
    assert (sent.total, sent.rate) == (pytest.approx(36, rel=0.01), 0)
    spending(37).check_total(spending(37).ledger([]))
    with pytest.raises(LaunchError, match=r"has cost \$36.* Raise budget.total"):
        spending(36).check_total(spending(36).ledger([]))


def test_the_preview_gives_the_difference_from_what_runs_and_refuses_a_cap_without_prices(home, monkeypatch):
    def drift(**changes):
        return check_drift(fakes.request_of(**changes), fakes.SECRETS, lambda *_: fleet, is_preview=True)

    fleet, cpu = fakes.FakeFleet(), {"price": 2, "max": 3}
    assert drift(workers={"cpu": cpu}).cost.endswith("$0.00 at min and $6.00 at max. Nothing runs now.")
    fleet.present = [fakes.node("h", "head", **Spending(fakes.request_of(workers={"cpu": cpu}), None, fleet).tags())]
    assert drift(workers={"cpu": cpu | {"min": 1, "max": 2}}).cost.endswith("+$2.00 at min and -$2.00 at max.")

    def unknown(billables):
        return own_prices(billables).model_copy(update={"node_types": {"cpu": NodePrice(group="cpu")}})

    monkeypatch.setattr(fleet, "prices", unknown)
    assert ("unknown at max" in drift().cost, drift().refusal) == (True, "")
    assert "workers.cpu.price: the budget needs" in drift(budget={"hourly": 5}).refusal
