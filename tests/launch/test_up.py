"""What `up` does to a cluster in each state, with the cloud, the head and `ray up` in memory."""

import dataclasses
import json
import subprocess

import pytest

from rayform.core.errors import LaunchError
from rayform.launch import up as up_module
from rayform.launch.head_tags import LAUNCH_TAG
from rayform.node.messages import PROTOCOL, Fingerprint, WorkerUpdate
from rayform.node.software.recipe import Applied
from rayform.spec.load import merge
from tests.launch.fakes import SECRETS, FakeFleet, node, request_of
from tests.specs import AWS, LOCAL

SPEC = merge(LOCAL, {"workers": {"cpu": {"min": 1}, "gpu": {"min": 1, "max": 1}}})
NEW_HEAD = {"head": {"labels": {"a": "b"}}}


class Cluster(FakeFleet):
    """Also stands in for RayLauncher. Its autoscaler starts the missing workers whenever it is asked for its status."""

    def __init__(self):
        super().__init__()
        self.steps, self.work, self.made, self.answer = [], [], 0, {}
        self.reachable, self.fault, self.workers_say = True, lambda: None, ""
        self.output, self.late, self.retired, self.can_retire = "", None, [], True

    def up(self, when_busy="refuse", **changes):
        self.request = request_of(SPEC, {"when_busy": when_busy, "timeout": 1}, **changes)
        self.steps.clear()
        self.output = up_module.up(self.request, SECRETS, self, "launch-1", self.output)
        return self.output

    def ids(self):
        return sorted(each.id for each in self.present)

    def add(self, group, **tags):
        self.made += 1
        kind = "head" if group == "head" else "worker"
        self.present.append(node(f"{group}-{self.made}", kind, **{"ray-user-node-type": group, **tags}))

    def tag(self, nodes, tags):
        ids = {each.id for each in nodes}
        self.present = [
            dataclasses.replace(each, tags={**each.tags, **tags}) if each.id in ids else each for each in self.present
        ]

    def start_cluster(self, early_workers):
        self.steps.append("start")
        self.early_workers = early_workers
        self.add("head")
        self.add("cpu")
        self.fault()
        self.tag([self.head()], {"ray-runtime-config": "done"})
        self.applied = Applied(self.request.metadata.ray, self.request.outline.fingerprint.software, can_switch=True)
        self.outline, self.config = self.request.outline, self.request.config

    def prepare_head(self, head, will_restart, gets_new_container):
        self.steps.append("send")
        self.fault()
        self.outline, self.config = self.request.outline, self.request.config

    def restart_head(self, head):
        self.steps.append("restart")
        self.answer = {}

    def run(self, node, command, timeout, given=""):
        if not self.reachable:
            return subprocess.CompletedProcess(command, 255, "", "connection refused")
        if "cat ~/ray_bootstrap" in command:
            return subprocess.CompletedProcess(command, 0, json.dumps(self.config), "")
        if "applied.json" in command:
            return subprocess.CompletedProcess(command, 0, json.dumps(dataclasses.asdict(self.applied)), "")
        if "update_workers.py" in command:
            update = WorkerUpdate.model_validate_json(given)
            workers = [each.id + "!" * each.restarts for each in update.workers]
            self.steps += [" ".join([step, *workers]) for step in update.steps[: 1 if self.workers_say else None]]
            return subprocess.CompletedProcess(command, 0, self.workers_say, "")
        if "retire_workers.py" in command:
            if not self.can_retire:
                return subprocess.CompletedProcess(command, 1, "", "GCS did not answer")
            self.retired += [each for each in given.split() if each in self.ids()]
            return subprocess.CompletedProcess(command, 0, "", "")
        if "start_job.py" in command:
            self.steps.append("job")
            return subprocess.CompletedProcess(command, 0, '{"name": "job-1", "is_new": true}', "")
        if "status.py" not in command:
            self.steps.append(command.split("/")[-1])
            return subprocess.CompletedProcess(command, 0, "", "")
        for group, limits in self.outline.groups.items():
            if limits.min and not any(each.node_type == group for each in self.present):
                self.add(group)
        nodes = [{"id": each.id, "instance": each.id, "node_type": each.node_type, "ip": ""} for each in self.present]
        nodes = [each for each in nodes if each["id"] != self.late or "autoscaler.py resume" in self.steps]
        running = dict.fromkeys(("ray_running", "autoscaler_running", "autoscaler_reported"), True)
        status = self.outline.model_dump() | running | {"nodes": nodes, "work": self.work, "address": "10.0.0.1:6379"}
        return subprocess.CompletedProcess(command, 0, json.dumps(status | self.answer), "")


@pytest.fixture
def empty(home, monkeypatch):
    cluster = Cluster()
    monkeypatch.setattr(up_module, "RayLauncher", lambda *arguments: cluster)
    return cluster


@pytest.fixture
def cluster(empty):
    empty.up()
    assert empty.ids() == ["cpu-2", "gpu-3", "head-1"]
    return empty


def ray_up_fails():
    raise LaunchError("`ray up` failed")


def test_a_new_cluster_is_started_and_its_head_is_marked_with_what_it_runs(empty):
    assert empty.up() == "10.0.0.1:6379"
    tags = empty.head().tags
    assert (Fingerprint.from_tags(tags).groups, tags[LAUNCH_TAG]) == (
        empty.request.outline.fingerprint.groups,
        "launch-1",
    )


def test_a_worker_that_boots_early_pulls_its_image_unless_its_host_is_prepared_first(empty):
    empty.ends_itself, group = lambda node_config: True, {"machine": "c5.large", "min": 1, "max": 1}
    workers = {"cpu": group, "gpu": group | {"host_setup": ["true"]}, "later": group | {"min": 0}}
    empty.up(**AWS | {"local": None, "workers": workers, "software": {"image": "example/train:1"}})
    assert empty.early_workers == {"cpu": "example/train:1", "gpu": ""}


def test_a_head_that_fails_stays_to_be_looked_at_and_the_next_up_starts_afresh(empty):
    empty.fault = ray_up_fails
    with pytest.raises(LaunchError, match="Still running and billing: 1 x head"):
        empty.up()
    empty.fault = lambda: None
    empty.up()
    assert empty.ids() == ["cpu-4", "gpu-5", "head-3"]


def test_a_live_change_restarts_only_the_autoscaler_though_work_is_running(cluster):
    cluster.work = [{"kind": "job", "name": "train"}]
    cluster.up(idle_timeout="9m", software={"pip": "six"})
    on_nodes = ["send", "prepare cpu-2 gpu-3", "switch cpu-2 gpu-3", "software.sh switch head"]
    assert (cluster.steps, cluster.terminated) == (["autoscaler.py hold", *on_nodes, "autoscaler.py resume"], [])


@pytest.mark.software
def test_a_worker_that_joins_during_an_update_does_not_keep_the_old_software(cluster):
    cluster.late = "gpu-3"
    cluster.up(software={"pip": "six"})
    assert (cluster.steps[3], cluster.steps[-1]) == ("switch cpu-2", "catch up gpu-3")
    cluster.up(workers={"gpu": {"env": {"RAY_new": "1"}}})
    assert cluster.terminated == [cluster.retired] == [["gpu-3"]]


@pytest.mark.software
def test_a_late_worker_with_the_old_software_goes_even_if_it_cannot_be_taken_out_of_ray(cluster):
    cluster.late, cluster.can_retire = "gpu-3", False
    with pytest.raises(LaunchError, match="GCS did not answer"):
        cluster.up(workers={"gpu": {"env": {"RAY_new": "1"}}})
    assert cluster.terminated == [["gpu-3"]]


@pytest.mark.software
def test_no_node_switches_if_a_worker_cannot_build_the_new_environment(cluster):
    cluster.workers_say = "RAYFORM-FAILURE gpu node gpu-3: no wheel"
    with pytest.raises(LaunchError, match="group gpu: node gpu-3: no wheel"):
        cluster.up(software={"pip": "six"}, workers={"cpu": {"labels": {"a": "b"}}})
    assert (cluster.steps[-2:], cluster.terminated) == (["prepare gpu-3", "autoscaler.py undo"], [])


@pytest.mark.software
def test_another_ray_restarts_it_on_every_machine_once_all_have_it_and_not_under_running_work(cluster):
    cluster.work = [{"kind": "job", "name": "train"}]
    with pytest.raises(LaunchError, match="job train"):
        cluster.up(software={"ray": "2.55"})
    cluster.up("interrupt", software={"ray": "2.55"})
    assert cluster.steps[2:6] == ["prepare cpu-2! gpu-3!", "switch cpu-2! gpu-3!", "software.sh switch head", "restart"]
    assert cluster.terminated == []


@pytest.mark.parametrize(
    ("changes", "left"),
    [
        ({"workers": {"gpu": {"labels": {"A": "b"}}}}, ["cpu-2", "gpu-4", "head-1"]),
        ({"workers": {"gpu": None}}, ["cpu-2", "head-1"]),
        (NEW_HEAD, ["cpu-5", "gpu-6", "head-4"]),
    ],
)
def test_only_the_nodes_whose_settings_changed_are_replaced_and_not_under_running_work(cluster, changes, left):
    cluster.work = [{"kind": "actor", "name": "trainer", "node": "gpu-3"}]
    with pytest.raises(LaunchError, match="actor trainer"):
        cluster.up(**changes)
    assert (cluster.steps, cluster.terminated) == ([], [])
    cluster.up("interrupt", **changes)
    assert cluster.ids() == left


def test_a_worker_is_terminated_only_once_it_has_been_taken_out_of_ray(cluster):
    cluster.can_retire = False
    with pytest.raises(LaunchError, match=r"(?s)GCS did not answer.*Still running and billing.*1 x gpu"):
        cluster.up(workers={"gpu": None})
    assert (cluster.terminated, cluster.steps[-1]) == ([], "autoscaler.py resume")

    cluster.can_retire = True
    cluster.up(workers={"gpu": None})
    assert cluster.terminated == [cluster.retired] == [["gpu-3"]]


def test_a_failed_update_gives_the_autoscaler_its_old_config_and_removes_no_node(cluster):
    before, cluster.fault = cluster.head().tags, ray_up_fails
    with pytest.raises(LaunchError, match="`ray up` failed"):
        cluster.up(workers={"gpu": None})
    assert (cluster.steps[-1], cluster.terminated, cluster.head().tags) == ("autoscaler.py undo", [], before)


@pytest.mark.faults
def test_a_job_that_starts_while_the_config_is_being_sent_stops_the_update(cluster):
    cluster.fault = lambda: cluster.work.append({"kind": "actor", "name": "late", "node": "gpu-3"})
    with pytest.raises(LaunchError, match="actor late"):
        cluster.up(workers={"gpu": {"labels": {"A": "b"}}})
    assert (cluster.steps[-1], cluster.terminated) == ("autoscaler.py undo", [])


@pytest.mark.faults
def test_a_dead_ray_is_started_again_on_the_same_head(cluster):
    cluster.answer = {"ray_running": False}
    cluster.up()
    assert ("restart" in cluster.steps, cluster.terminated) == (True, [])


def test_an_update_fails_if_the_head_is_another_machine_afterwards(cluster):
    def replace_the_head():
        cluster.terminate([cluster.head()])
        cluster.add("head")

    cluster.fault = replace_the_head
    with pytest.raises(LaunchError, match="the head head-1 went away during the update"):
        cluster.up(idle_timeout="9m")


def test_a_head_that_cannot_be_reached_goes_only_if_the_spec_calls_for_a_new_one(cluster):
    cluster.reachable = False
    with pytest.raises(LaunchError, match="No node was touched"):
        cluster.up("interrupt", idle_timeout="9m")
    assert cluster.terminated == []
    cluster.fault = lambda: setattr(cluster, "reachable", True)
    cluster.up("interrupt", **NEW_HEAD)
    assert "head-1" not in cluster.ids()


def test_a_head_from_a_newer_rayform_is_left_alone(cluster):
    cluster.answer = {"protocol": PROTOCOL + 1, "nodes": "in a new shape"}
    with pytest.raises(LaunchError, match="a newer rayform set this cluster up"):
        cluster.up(**NEW_HEAD)
    assert (cluster.steps, cluster.terminated) == ([], [])


@pytest.mark.daily
def test_a_job_that_has_ended_its_cluster_runs_again_only_if_it_has_changed_or_is_asked_to(empty, monkeypatch):
    def after_the_end(**changes):
        empty.present.clear()
        empty.up(**{"job": "train"} | changes)
        return empty.steps

    assert after_the_end() == ["start", "job"]
    assert after_the_end() == after_the_end(idle_timeout="9m") == []
    assert after_the_end(software={"pip": "six"}) == ["start", "job"]
    assert after_the_end(software={"pip": "six"}, job="other") == ["start", "job"]
    monkeypatch.setenv("RAYFORM_RERUN", "1")
    assert after_the_end(software={"pip": "six"}, job="other") == ["start", "job"]


@pytest.mark.daily
def test_a_cluster_that_is_kept_starts_again_without_its_finished_job(empty):
    for steps in (["start", "job"], ["start"]):
        empty.present.clear()
        empty.up(job={"run": "train", "then": "keep"})
        assert empty.steps == steps


@pytest.mark.daily
def test_a_head_that_is_saving_its_jobs_output_is_left_to_finish(empty, monkeypatch):
    empty.up(job="train")
    empty.answer = {"ending": "its job has succeeded"}
    monkeypatch.setattr(up_module.time, "sleep", lambda seconds: empty.present.clear())
    empty.up(job="train")
    assert (empty.steps, empty.terminated) == ([], [])
