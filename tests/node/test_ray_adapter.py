"""What the head relies on in Ray's private parts. These fail when a new Ray changes them."""

import inspect
import time
from unittest.mock import Mock

import pytest
from ray.autoscaler._private import commands, updater
from ray.autoscaler.v2.instance_manager.common import InstanceUtil
from ray.autoscaler.v2.instance_manager.instance_manager import InstanceManager
from ray.autoscaler.v2.instance_manager.node_provider import LaunchNodeError, NodeProviderAdapter
from ray.autoscaler.v2.instance_manager.storage import InMemoryStorage
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply, NodeStatus
from ray.core.generated.instance_manager_pb2 import Instance, InstanceUpdateEvent

from rayform.node import paths
from rayform.node.ray_adapter import first_contact, monitor
from rayform.node.ray_adapter.autoscaler_log import SetupFailure, SetupFailures
from rayform.node.ray_adapter.local_node import keep_runtime_envs_apart
from rayform.node.ray_adapter.state import _JOB_KEY, _JOB_NAMESPACE, RayState, Refusal, work_of


def test_a_failed_set_up_is_read_once_with_the_nodes_own_reason(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    paths.ray_logs().mkdir(parents=True)
    failures = SetupFailures()
    instance = Instance(instance_id="a", instance_type="g--od", cloud_instance_id="i-1", status=Instance.RAY_INSTALLING)
    update = InstanceUpdateEvent(new_instance_status=Instance.RAY_INSTALL_FAILED, details="ssh failed")
    (paths.ray_logs() / "monitor.log").write_text(InstanceUtil.get_log_str_for_update(instance, update) + "\n")
    (paths.ray_logs() / "monitor.out").write_text("RAYFORM-FAILURE g no GPU\r\n")
    assert list(failures.new({"g--od": "g"})) == [SetupFailure("g", "i-1", "no GPU")]
    assert list(failures.new({"g--od": "g"})) == []


def test_rays_report_gives_the_living_nodes_and_the_refused_launches():
    reply = GetClusterStatusReply()
    for status in (NodeStatus.IDLE, NodeStatus.DEAD, NodeStatus.DRAINING):
        reply.cluster_resource_state.node_states.add(node_id=b"\x01", ray_node_type_name="cpu", status=status)
    reply.autoscaling_state.failed_instance_requests.add(
        ray_node_type_name="gpu", reason="launch failed with no quota", failed_ts=7
    )
    state = RayState.from_reply(reply)
    assert [(node.id, node.node_type, node.idle) for node in state.nodes] == [("01", "cpu", True)]
    assert len(state.draining) == 1
    assert state.refusals == {Refusal("gpu", "no quota", 7)}


def test_a_node_that_has_joined_since_the_last_report_is_not_counted_as_starting_too(monkeypatch):
    from ray.autoscaler.v2.instance_manager.reconciler import Reconciler

    instances = [InstanceUtil.new_instance(name, "cpu", Instance.RAY_INSTALLING) for name in "ab"]
    instances[0].cloud_instance_id, instances[1].cloud_instance_id = "i-joined", "i-booting"
    monkeypatch.setattr(Reconciler, "_get_im_instances", lambda manager: (instances, 1))
    monkeypatch.setattr(Reconciler, "_fill_autoscaling_state", Reconciler._fill_autoscaling_state)
    monitor._report_the_clouds_ids()
    reply, config = GetClusterStatusReply(), Mock(get_provider_instance_type=str)
    Reconciler._fill_autoscaling_state(None, reply.autoscaling_state, autoscaling_config=config)
    reply.cluster_resource_state.node_states.add(instance_id="i-joined", status=NodeStatus.IDLE)
    assert [each.id for each in RayState.from_reply(reply).starting] == ["i-booting"]


def test_a_refused_launch_is_reported_with_what_the_cloud_said(monkeypatch):
    def reported():
        error = LaunchNodeError("gpu", 1, "request", time.time_ns(), cause=RuntimeError("VcpuLimitExceeded"))
        update = InstanceUpdateEvent(new_instance_status=Instance.ALLOCATION_FAILED, details=str(error))
        instance = InstanceManager._update_instance(InstanceUtil.new_instance("a", "gpu", Instance.REQUESTED), update)
        return InstanceUtil.get_last_status_transition(instance, Instance.ALLOCATION_FAILED).details

    assert "VcpuLimitExceeded" not in reported(), "Ray now does this itself"
    monkeypatch.setattr(LaunchNodeError, "__str__", LaunchNodeError.__str__)
    monkeypatch.setattr(InstanceManager, "_update_instance", InstanceManager._update_instance)
    monitor._report_the_clouds_reason()
    assert reported() == "VcpuLimitExceeded"


def test_a_restarted_autoscaler_numbers_its_reports_above_the_last_ones(monkeypatch):
    monkeypatch.setattr(InMemoryStorage, "__init__", InMemoryStorage.__init__)
    started = int(time.time())
    monitor._number_reports_from_the_clock()
    assert InMemoryStorage().update("table", "key", "value").version > started


def test_the_autoscaler_never_terminates_its_own_head(monkeypatch):
    asked = []
    assert list(inspect.signature(NodeProviderAdapter.terminate).parameters) == ["self", "ids", "request_id"]
    monkeypatch.setattr(NodeProviderAdapter, "terminate", lambda adapter, ids, request_id: asked.append(ids))
    monitor._spare_the_head("i-head")
    for ids in (["i-head"], ["i-head", "i-worker"]):
        NodeProviderAdapter.terminate(None, ids=ids, request_id="1")
    assert asked == [["i-worker"]]


def test_where_ray_keeps_the_records_of_jobs():
    from ray._private.ray_constants import KV_NAMESPACE_JOB
    from ray.dashboard.modules.job.common import JobInfoStorageClient

    assert (JobInfoStorageClient.JOB_DATA_KEY_PREFIX.encode(), KV_NAMESPACE_JOB) == (_JOB_KEY, _JOB_NAMESPACE)


def test_the_waits_that_are_shortened():
    from ray.autoscaler.v2 import monitor as rays_monitor

    assert "time.sleep(READY_CHECK_INTERVAL)" in inspect.getsource(updater.NodeUpdater.wait_ready)
    assert "time.sleep(AUTOSCALER_UPDATE_INTERVAL_S)" in inspect.getsource(rays_monitor.AutoscalerMonitor._run)


def test_the_autoscaler_waits_at_our_pace_and_tells_it_of_work_and_of_launches(monkeypatch):
    from ray.autoscaler._private import constants
    from ray.autoscaler.v2 import autoscaler

    state = GetClusterStatusReply().cluster_resource_state
    state.pending_resource_requests.add().request.resources_bundle["GPU"] = 1
    state.pending_gang_resource_requests.add().requests.add().resources_bundle["CPU"] = 8
    state.cluster_resource_constraints.add().resource_requests.add().request.resources_bundle["CPU"] = 1
    assert "self._gcs_client" in inspect.getsource(autoscaler.Autoscaler.update_autoscaling_state)
    monkeypatch.setattr(autoscaler, "get_cluster_resource_state", lambda gcs: state)
    monkeypatch.setattr(autoscaler.Autoscaler, "update_autoscaling_state", lambda _: "a round")
    monkeypatch.setattr(InstanceManager, "update_instance_manager_state", lambda *_: None)
    monkeypatch.setattr(constants, "AUTOSCALER_UPDATE_INTERVAL_S", constants.AUTOSCALER_UPDATE_INTERVAL_S)
    monitor._keep_pace(pace := Mock(), before_a_round := Mock())

    assert autoscaler.Autoscaler.update_autoscaling_state(Mock()) == "a round"
    before_a_round.assert_called_once()
    interval, waiting = pace.wait.call_args.args
    assert (interval, constants.AUTOSCALER_UPDATE_INTERVAL_S, len(waiting())) == (5, 0, 3)
    update = InstanceUpdateEvent(new_instance_status=Instance.ALLOCATION_FAILED)
    InstanceManager.update_instance_manager_state(None, request=Mock(updates=[update]))
    pace.note.assert_called_once_with("ALLOCATION_FAILED")


@pytest.mark.parametrize(("proxy", "probes"), [(None, 3), ("aws ssm start-session", 0)])
def test_ray_first_tries_ssh_when_the_port_is_open_unless_a_proxy_hides_it(monkeypatch, proxy, probes):
    from ray.autoscaler._private.command_runner import SSHCommandRunner

    provider, seen = Mock(internal_ip=lambda _: "10.0.0.5", is_terminated=lambda _: False), []
    auth = {"ssh_user": "ubuntu", "ssh_proxy_command": proxy}
    runner = SSHCommandRunner("", "i-1", provider, auth, "a", Mock(), use_internal_ip=True)
    monkeypatch.setattr(first_contact, "_listens", lambda address: seen.append(address) or len(seen) == 3)
    monkeypatch.setattr(updater.NodeUpdater, "wait_ready", lambda node, deadline: seen.append("ssh"))
    monkeypatch.setattr(updater, "READY_CHECK_INTERVAL", updater.READY_CHECK_INTERVAL)
    first_contact.install()
    updater.NodeUpdater.wait_ready(Mock(cmd_runner=runner, provider=provider), 0)
    assert seen == ["10.0.0.5"] * probes + ["ssh"]


def test_what_the_launcher_replaces_to_keep_a_head():
    source = inspect.getsource(commands.get_or_create_head_node)
    assert "_should_create_new_head(head_node, launch_hash, head_node_type, provider)" in " ".join(
        source.split()
    ).replace("( ", "(").replace(" )", ")")
    assert all(
        f"{name}=" in source.partition("NodeUpdaterThread(")[2]
        for name in ("setup_commands", "runtime_hash", "docker_config")
    )


@pytest.mark.daily
@pytest.mark.parametrize(
    ("module", "name", "is_detached", "seen"),
    [
        ("ray.data._internal.execution.node_trackers.actor_location", "ActorLocationTracker", True, None),
        ("ray.train.v2._internal.execution.worker_group.worker", "RayTrainWorker", False, "hidden"),
        ("ray.serve._private.deployment_info", "ServeReplica:app:Model", True, "shown"),
        ("ray.util.queue", "_QueueActor", True, "shown"),
        ("__main__", "Trainer", True, "shown"),
    ],
)
def test_which_actors_are_work_and_which_of_those_are_the_users(module, name, is_detached, seen):
    from ray.core.generated.gcs_pb2 import ActorTableData

    actor = ActorTableData(class_name=name, is_detached=is_detached, node_id=b"\xff" * 28)
    actor.function_descriptor.python_function_descriptor.module_name = module
    work = work_of(actor)
    assert (work and ("hidden" if work.is_rays_own else "shown"), work and work.node) == (seen, None)


def test_local_nodes_unpack_a_jobs_folder_in_places_of_their_own(monkeypatch):
    from ray._private import parameter, ray_constants

    monkeypatch.setattr(ray_constants, "DEFAULT_RUNTIME_ENV_DIR_NAME", "shared")
    keep_runtime_envs_apart("cpu-1")
    assert parameter.RayParams().runtime_env_dir_name == "runtime_resources_cpu-1"


@pytest.mark.cost
def test_every_launch_of_the_autoscaler_goes_through_our_check(monkeypatch):
    from ray.autoscaler.node_provider import NodeProvider

    class Provider(NodeProvider):
        billed = None

        def create_node(self, node_config, tags, count):
            seen.append(count)

    seen, name = [], "create_node_with_resources_and_labels"
    monkeypatch.setattr(NodeProvider, name, getattr(NodeProvider, name))
    monitor._check_each_launch(lambda group, count, _, create: (seen.append(group), create(count - 1)), Mock())
    config = Mock(get_cloud_node_config=lambda _: {}, get_config=lambda _, default: default)
    adapter = NodeProviderAdapter(Provider({}, "a"), Mock(get_cached_autoscaling_config=lambda: config))
    adapter._launch_nodes_by_type("gpu", 3, "request")
    assert (adapter.poll_errors(), seen) == ([], ["gpu", 2])
