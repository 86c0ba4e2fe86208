"""The node provider and the sweep against a Compute Engine that is slow, throttles and fails late. No host boots."""

import json
import logging
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from rayform.core.errors import LaunchError
from rayform.gcp.fleet import GceFleet
from rayform.launch.request import Request, Secrets
from rayform.launch.sweep import sweep
from rayform.node.clouds.gcp_api import GcpError
from tests.rig.gcp_cloud import DEPLOYER
from tests.rig.gcp_errors import STOCK_OUT, ApiError, not_ready, operation_error, rate_limit
from tests.rig.gcp_props import NODE_CONFIG, PLACE, PROVIDER, as_the_autoscaler_has_it, node_tags
from tests.rig.project import eventually

pytestmark = [pytest.mark.gcp, pytest.mark.extended]


@pytest.fixture
def cluster(gcp, monkeypatch):
    for variable, value in gcp.environment.items():
        monkeypatch.setenv(variable, value)
    name = f"c{uuid.uuid4().hex[:8]}"
    yield name
    for instance in gcp.instances(name):
        gcp.delete(instance)


@pytest.fixture
def provider(cluster):
    from rayform.gcp.provider import GcpNodeProvider

    return GcpNodeProvider(PROVIDER, cluster)


def launch(provider, count, kind="worker"):
    return list(provider.create_node(NODE_CONFIG, node_tags(provider.cluster_name, kind), count))


def fleet_of(cluster, **credentials):
    request = Request(target="gcp", place=PLACE, config={"cluster_name": cluster, "auth": {}})
    fleet = GceFleet(request, Secrets(auth_token="", credentials=credentials))
    fleet.poll_seconds = 0.1
    return fleet


def first(verb, *outcomes):
    """A fault for the first calls of this verb. An ApiError refuses the call; any other outcome ends its operation."""
    left = iter(outcomes)

    def fault(call):
        outcome = next(left, None) if call.action.endswith(f".{verb}") else None
        if isinstance(outcome, ApiError):
            raise outcome
        return outcome

    return fault


def only_together(verb, count):
    """A fault that lets no operation be seen to end before this many calls of the verb have been made."""
    made, enough = [], threading.Event()

    def fault(call):
        if call.action.endswith(f".{verb}"):
            made.append(call)
            if len(made) >= count:
                enough.set()
        elif "Operations." in call.action and not enough.wait(20):
            raise ApiError(400, f"only {len(made)} of {count} were started together")

    return fault


def test_the_autoscaler_launches_and_labels_many_nodes_at_once(gcp, provider):
    autoscaler = as_the_autoscaler_has_it(provider)
    with gcp.failing(only_together("insert", 30)):
        autoscaler.launch({"cpu": 30}, "request")
        eventually(lambda: sum(node.is_running for node in autoscaler.get_non_terminated().values()) == 30, 15)
    with gcp.failing(only_together("setLabels", 30)), ThreadPoolExecutor(30) as pool:
        list(pool.map(lambda node: provider.set_node_tags(node, {"step": "2"}), provider.non_terminated_nodes({})))
    assert len(provider.non_terminated_nodes({"step": "2"})) == 30
    assert autoscaler.poll_errors() == []


def test_rays_own_limit_on_pending_launches_is_raised_too(provider):
    from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig

    assert AutoscalingConfig.get_max_concurrent_launches(None) >= 100


def test_a_launch_does_not_wait_for_deletes(gcp, provider):
    old, autoscaler = launch(provider, 3), as_the_autoscaler_has_it(provider)
    with gcp.failing(only_together("insert", 1)):
        autoscaler.terminate(old, "down")
        autoscaler.launch({"new": 1}, "up")
        eventually(lambda: [node.node_type for node in autoscaler.get_non_terminated().values()] == ["new"], 15)


def test_ray_logs_a_launch_that_fails_late_and_keeps_the_nodes_that_started(gcp, provider, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("ray"), "propagate", True)
    autoscaler = as_the_autoscaler_has_it(provider)
    # Compute Engine may end a wait before the operation has ended.
    monkeypatch.setattr(gcp, "longest_wait", 0.01)
    with caplog.at_level(logging.INFO, "ray"), gcp.failing(first("insert", STOCK_OUT)):
        autoscaler.launch({"t4": 3}, "request")
        eventually(autoscaler.poll_errors, 15)
    line = next(each for each in caplog.messages if each.startswith("Failed to launch 3 nodes of type t4: "))
    assert "none of this machine free" in fleet_of(provider.cluster_name).known_error(line.splitlines()[0]).fix
    assert len(autoscaler.get_non_terminated()) == 2


def test_ray_does_not_see_a_node_that_may_still_be_refused_or_it_would_miss_the_refusal(gcp, provider, monkeypatch):
    seen = []

    def look(operation):
        seen.append((len(gcp.instances(provider.cluster_name)), provider.non_terminated_nodes({})))
        wait(operation)

    wait = provider._instances.wait
    monkeypatch.setattr(provider._instances, "wait", look)
    monkeypatch.setattr(gcp, "operation_seconds", 2)
    with gcp.failing(first("insert", STOCK_OUT)), pytest.raises(GcpError):
        launch(provider, 1)
    assert seen[0][1] == []
    assert seen[0][0] == 1, "Compute Engine lists it"


def test_every_page_is_listed_and_a_stopped_node_is_not(gcp, provider, monkeypatch):
    stopped, *running = launch(provider, 4)
    gcp.stop(next(each for each in gcp.instances() if each["name"] == stopped))
    monkeypatch.setattr(gcp, "page_size", 1)
    assert sorted(provider.non_terminated_nodes({"ray-node-type": "worker"})) == sorted(running)
    assert provider.is_terminated(stopped)
    assert provider.is_terminated("ray-gone-worker-0-compute")


@pytest.mark.parametrize("verb", ["insert", "wait", "list", "setLabels", "delete"])
def test_throttling_does_not_reach_ray(gcp, provider, verb):
    with gcp.failing(first(verb, rate_limit())):
        launch(provider, 1)
        (node,) = provider.non_terminated_nodes({})
        provider.set_node_tags(node, {"step": "2"})
        assert provider.node_tags(node)["step"] == "2"
        provider.terminate_node(node)
        eventually(lambda: not gcp.instances(provider.cluster_name), 15)


def test_a_launch_that_is_throttled_late_is_tried_again(gcp, provider):
    with gcp.failing(first("insert", operation_error("RESOURCE_OPERATION_RATE_EXCEEDED"))):
        assert launch(provider, 1) == provider.non_terminated_nodes({})


def test_two_writers_of_labels_keep_each_others(gcp, provider, cluster):
    (name,), fleet = launch(provider, 1), fleet_of(cluster)
    with ThreadPoolExecutor() as pool:
        theirs = pool.submit(fleet.tag, fleet.nodes(), {"launcher": "1"})
        provider.set_node_tags(name, {"head": "1"})
        theirs.result()
    assert {"launcher", "head"} < gcp.instances(cluster)[0]["labels"].keys()


def test_the_provider_repeats_a_delete_that_is_refused_or_fails_late(gcp, provider):
    nodes = launch(provider, 2)
    with gcp.failing(first("delete", not_ready("it"), operation_error("INTERNAL_ERROR"))):
        provider.terminate_nodes([*nodes, "ray-gone-worker-0-compute"])
        eventually(lambda: not gcp.instances(provider.cluster_name), 15)


def test_a_process_that_ends_after_a_delete_sees_it_through_as_the_heads_shutdown_needs(gcp, provider, cluster):
    (head,) = launch(provider, 1, "head")
    program = "from rayform.gcp.provider import GcpNodeProvider\n"
    program += f"GcpNodeProvider({PROVIDER}, {cluster!r}).terminate_node({head!r})"
    with gcp.failing(first("delete", not_ready(head), not_ready(head))):
        subprocess.run([sys.executable, "-c", program], check=True)
    assert gcp.instances(cluster) == []


@pytest.mark.parametrize(
    "outcome", [not_ready("it"), rate_limit(), operation_error("INTERNAL_ERROR")], ids=["not-ready", "rate", "late"]
)
def test_the_sweep_outlasts_a_failed_delete(gcp, provider, cluster, outcome, monkeypatch):
    monkeypatch.setattr("rayform.launch.sweep._PATIENCE_SECONDS", 15)
    launch(provider, 2)
    with gcp.failing(first("delete", outcome, outcome)):
        sweep(fleet_of(cluster))
    assert gcp.instances(cluster) == []


def test_the_sweep_stops_at_a_delete_that_can_never_work(gcp, provider, cluster):
    (name,) = launch(provider, 1)
    protected = ApiError(400, "Resource cannot be deleted if it's protected against deletion.")
    with gcp.failing(first("delete", protected)), pytest.raises(LaunchError, match=f"{name}.*protected") as caught:
        sweep(fleet_of(cluster))
    assert "credentials" not in str(caught.value)


LONG_RAY_UP = """
import json, subprocess, sys
from rayform.gcp.provider import GcpNodeProvider

provider = GcpNodeProvider(json.loads(sys.argv[1]), "any")
for _ in sys.stdin:
    provider.non_terminated_nodes({})
    subprocess.run(["printenv", "CLOUDSDK_AUTH_ACCESS_TOKEN"])
"""


@pytest.mark.parametrize("source", ["the provider's setting", "GOOGLE_APPLICATION_CREDENTIALS"])
def test_a_long_ray_up_renews_its_token_and_that_of_the_iap_tunnel(gcp, cluster, source, monkeypatch, tmp_path):
    # Google's library renews a token in its last 225 seconds.
    monkeypatch.setattr(gcp, "token_seconds", 227)
    user = {"type": "authorized_user", "client_id": "id", "client_secret": "secret", "refresh_token": DEPLOYER}
    (tmp_path / "key.json").write_text(json.dumps(user))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GOOGLE_OAUTH_ACCESS_TOKEN")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", PLACE["project"])
    if source.isupper():
        monkeypatch.setenv(source, "key.json")
    environment = fleet_of(cluster, **({} if source.isupper() else {"credentials": "key.json"})).ray_environment()
    command, pipe = [sys.executable, "-c", LONG_RAY_UP, json.dumps(PROVIDER)], subprocess.PIPE
    # In another folder, as `ray up` runs.
    with subprocess.Popen(command, cwd="/", env=environment, stdin=pipe, stdout=pipe, text=True) as ray_up:

        def gclouds_token_after_a_listing():
            print(file=ray_up.stdin, flush=True)
            return ray_up.stdout.readline().strip()

        assert gclouds_token_after_a_listing() in gcp.tokens
        gcp.tokens.clear()
        eventually(lambda: gclouds_token_after_a_listing() in gcp.tokens, 30)
