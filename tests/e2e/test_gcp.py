"""Lives of the gcp-gpu cluster. Each test is one life, in steps."""

from dataclasses import dataclass, field

import pytest

from rayform.core.versions import launcher_ray_version
from rayform.node.agent.shutdown_clock import ORPHAN_TIME
from tests.rig import gcp_iam
from tests.rig.gcp_cloud import DEPLOYER, SHORT_BATCHES, GcpCloud
from tests.rig.gcp_errors import STOCK_OUT, ApiError
from tests.rig.hosts import wind_the_agents_clock
from tests.rig.project import Project, eventually

pytestmark = pytest.mark.gcp

ANOTHER_RAY = {"usr/local/bin/ray": "#!/bin/sh\necho ray, version 2.9.0\n"}


@dataclass
class Life:
    gcp: GcpCloud
    project: Project
    before: set
    outputs: dict = field(default_factory=dict)

    def up(self, **overrides):
        self.project.configure(overrides={"launch_timeout": "5m", **overrides})
        said = self.project.up()
        self.outputs = self.project.outputs()
        return said

    def launchers(self):
        return [call.account for call in self.gcp.calls if call.action == "compute.instances.insert"]

    @property
    def bucket(self):
        return self.gcp.storage.buckets[self.outputs["storage_url"].removeprefix("gs://")]


@pytest.fixture
def life(gcp, gcp_project, monkeypatch):
    monkeypatch.setattr(gcp, "files", lambda instance: ANOTHER_RAY)
    for record in (gcp.calls, gcp.rejected, gcp.deleted_in_use):
        record.clear()
    life = Life(gcp, gcp_project("gcp", "ray_configs/gcp-gpu.yaml"), gcp.inventory())
    life.project.configure(**SHORT_BATCHES)
    yield life
    if gcp.inventory() != life.before:
        life.project.destroy()


def test_up_and_destroy(life, monkeypatch):
    life.up(workers={"t4": {"min": 2}})
    assert life.launchers() == [DEPLOYER] * 3
    both_gpu_workers_have_their_packages_the_storage_and_the_launchers_ray(life)
    the_heads_role_covered_its_calls_and_reaches_no_further(life)
    destroy_leaves_nothing_not_even_a_stopped_machine_on_a_later_page(life, monkeypatch)
    nothing_touched_rays_own_account_or_the_projects_metadata(life)


@pytest.mark.extended
def test_fallback_scaling_a_change_and_a_second_life_with_the_same_bucket(life, registry, tmp_path):
    spot_machines_that_are_refused_late_give_way_to_on_demand_ones(life)
    the_fallback_machine_outlives_the_heads_ray(life)
    the_head_launches_a_worker_on_demand(life)
    another_machine_sees_no_change_though_a_newer_image_is_out(life, tmp_path)
    a_changed_group_is_replaced_under_a_running_head(life)
    the_heads_role_covered_its_calls_and_reaches_no_further(life)
    credentials_for_another_project_are_refused(life)
    bucket = life.bucket
    bucket.objects["checkpoint"] = b"1", {}
    assert f"kept {life.outputs['storage_url']}" in life.project.destroy()

    stock_ray_runs_private_nodes_with_a_private_image(life, registry)
    assert life.bucket is bucket
    del bucket.objects["checkpoint"]
    life.project.destroy()
    assert life.gcp.inventory() == life.before
    nothing_touched_rays_own_account_or_the_projects_metadata(life)


@pytest.mark.faults
@pytest.mark.extended
def test_a_spot_notice_a_failed_rename_and_nodes_that_delete_themselves(life):
    gcp, project = life.gcp, life.project

    def named(kind):
        return [each["name"] for each in gcp.instances() if each["labels"]["ray-node-type"] == kind]

    def deny_new_subnets(call):
        if call.action == "compute.subnetworks.insert":
            raise ApiError(403, "Required 'compute.subnetworks.create' permission", "forbidden")

    life.up(workers={"t4": {"min": 1}}, gcp={"labels": {"team": "ml"}})
    life.up(workers={"t4": {"min": 1}})
    assert [each["labels"].get("team") for each in gcp.instances()] == [None, None]

    (first,), (head,) = named("worker"), named("head")
    gcp.preempted.add(first)
    (second,) = eventually(lambda: set(named("worker")) - {first}, 60)
    eventually(lambda: gcp.hosts.run(second, "pgrep -x raylet") and named("worker") == [second])

    gcp.delete(next(each for each in gcp.instances() if each["name"] == head))
    gcp.hosts.run(second, "pkill -KILL -x raylet")  # It would exit a minute later.
    wind_the_agents_clock(gcp.hosts, second, ORPHAN_TIME)
    eventually(lambda: not gcp.instances(), 60)

    project.configure(overrides={"name": "renamed", "launch": False})
    with gcp.failing(deny_new_subnets):
        project.up(fails=True)
        project.up(fails=True)
    project.preview()
    project.destroy()
    assert gcp.inventory() == life.before


def both_gpu_workers_have_their_packages_the_storage_and_the_launchers_ray(life):
    facts = life.project.python_on_head("""
        def facts():
            import pyarrow, tiktoken
            return os.environ["RAYFORM_STORAGE"], subprocess.check_output(["ray", "--version"], text=True).split()[-1]
        result = on_each_worker(facts), ray.cluster_resources()["GPU"]
    """)
    assert facts == [[[life.outputs["storage_url"], launcher_ray_version()]] * 2, 2]
    assert gcp_iam.grants(life.bucket.policy, life.outputs["worker_service_account"], "storage.objects.create", "any")


def the_head_launches_a_worker_on_demand(life):
    before = len(life.launchers())
    life.project.python_on_head("result = bool(ray.get(ray.util.placement_group([{'GPU': 1}] * 2).ready()))")
    assert life.launchers()[before:] == [life.outputs["head_service_account"]]


def another_machine_sees_no_change_though_a_newer_image_is_out(life, folder):
    life.gcp.image_serial += 1
    life.project.on_another_machine(folder).up("--expect-no-changes")


def the_heads_role_covered_its_calls_and_reaches_no_further(life):
    gcp, name = life.gcp, life.outputs["cluster_name"]
    head, worker = life.outputs["head_service_account"], life.outputs["worker_service_account"]
    made = {call.action.removeprefix("compute.") for call in gcp.calls if call.account == head}
    # Ray's own provider would poll with zoneOperations.get.
    assert made >= {"instances.list", "instances.get", "instances.setLabels", "zoneOperations.wait"}
    assert gcp.rejected == []

    def may_delete(account, instance):
        path = f"projects/my-project/zones/us-east1-c/instances/{instance}"
        return gcp_iam.allowed(gcp, account, "compute.instances.delete", path)

    assert may_delete(head, f"ray-{name}-worker-1-compute")
    assert not may_delete(head, "ray-another-worker-1-compute")
    assert not may_delete(worker, "ray-another-worker-1-compute")
    assert not may_delete(worker, f"ray-{name}-head-1-compute")
    assert not gcp_iam.allowed(gcp, head, "iam.serviceAccounts.actAs", f"serviceAccounts/{head}")


def credentials_for_another_project_are_refused(life):
    before = len(life.gcp.instances())
    output = life.project.destroy(fails=True, GOOGLE_OAUTH_ACCESS_TOKEN="stranger")
    assert "could not list the nodes in the GCP project my-project" in output
    assert len(life.gcp.instances()) == before > 0
    life.gcp.rejected.clear()


def destroy_leaves_nothing_not_even_a_stopped_machine_on_a_later_page(life, monkeypatch):
    gcp = life.gcp
    monkeypatch.setattr(gcp, "page_size", 1)
    gcp.stop(max(gcp.instances(), key=lambda each: each["name"]))
    life.project.destroy()
    assert gcp.inventory() == life.before
    assert gcp.deleted_in_use == gcp.rejected == []
    assert "compute.googleapis.com" in gcp.enabled


def nothing_touched_rays_own_account_or_the_projects_metadata(life):
    calls = life.gcp.calls
    assert any(call.account == DEPLOYER and "setIamPolicy" in call.path for call in calls)
    assert [call for call in calls if "ray-autoscaler-sa" in repr(call) or "CommonInstanceMetadata" in call.path] == []


def spot_machines_that_are_refused_late_give_way_to_on_demand_ones(life):
    def no_spot(call):
        return STOCK_OUT if call.body.get("scheduling", {}).get("provisioningModel") == "SPOT" else None

    with life.gcp.failing(no_spot):
        life.up(workers={"t4": {"min": 1, "spot": {"fallback": True}}})
    assert [each["scheduling"]["provisioningModel"] for each in life.gcp.instances()] == ["STANDARD"] * 2


def the_fallback_machine_outlives_the_heads_ray(life):
    def ray_nodes():
        status = life.project.status()
        return {each["id"] for each in status["nodes"]} if status["healthy"] else set()

    machines, before = sorted(each["name"] for each in life.gcp.instances()), eventually(ray_nodes)
    life.project.rayform("ssh", "pkill -KILL -x gcs_server")
    eventually(lambda: len(ray_nodes() - before) == 2)
    assert sorted(each["name"] for each in life.gcp.instances()) == machines


def a_changed_group_is_replaced_under_a_running_head(life):
    def head():
        return next(each["name"] for each in life.gcp.instances() if each["labels"]["ray-node-type"] == "head")

    before = head()
    assert "(groups: t4)" in life.up(workers={"t4": {"min": 1, "disk_gb": 200}}, gcp={"labels": {"team": "ml"}})
    assert head() == before
    instances = life.gcp.instances()
    nodes = [(each["disks"][0]["initializeParams"]["diskSizeGb"], each["labels"]["team"]) for each in instances]
    assert sorted(nodes) == [(100, "ml"), (200, "ml")]


def stock_ray_runs_private_nodes_with_a_private_image(life, registry):
    image = "us-east1-docker.pkg.dev/my-project/ml/train:1"
    registry.push(image)
    settings = {"network": {"private": True}, "ssh_from": ["192.0.2.0/24"]}
    life.up(launch=False, gcp=settings, software={"image": image, "pip": None})
    life.project.ray("up", "--yes")
    assert image in life.project.ray("exec", "cat /image")
    life.project.ray("down", "--yes")
    assert life.gcp.instances() == []
