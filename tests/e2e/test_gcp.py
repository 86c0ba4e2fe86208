"""One life of the gcp-gpu cluster. The tests run in order and share it."""

from types import SimpleNamespace

import pytest

from rayform.render.config import launcher_ray_version
from tests.rig import gcp_iam
from tests.rig.gcp_cloud import DEPLOYER

pytestmark = pytest.mark.gcp

ANOTHER_RAY = {"usr/local/bin/ray": "#!/bin/sh\necho ray, version 2.9.0\n"}


@pytest.fixture(scope="module")
def stack(gcp, gcp_project):
    gcp.files = lambda instance: ANOTHER_RAY
    before = gcp.inventory()
    overrides = {
        "workers": {"t4": {"min": 2, "max": 3}},
        "buckets": {"write": ["results/run-7"]},
        "launch_timeout": "5m",
    }
    project = gcp_project("gcp", "ray_configs/gcp-gpu.yaml", overrides)
    project.up()
    outputs = project.outputs()
    yield SimpleNamespace(project=project, outputs=outputs, name=outputs["cluster_name"], before=before)
    if gcp.instances(outputs["cluster_name"]):
        project.destroy()


def test_both_gpu_workers_have_their_packages_and_the_launchers_ray(stack):
    facts = stack.project.python_on_head("""
        def facts():
            import pyarrow
            return pyarrow.__version__, subprocess.check_output(["ray", "--version"], text=True).split()[-1]
        result = on_each_worker(facts), ray.cluster_resources()["GPU"]
    """)
    assert facts == [[["21.0.0", launcher_ray_version()]] * 2, 2]


def test_the_head_launches_only_the_worker_that_is_beyond_the_minimum(gcp, stack):
    stack.project.python_on_head("result = bool(ray.get(ray.util.placement_group([{'GPU': 1}] * 3).ready()))")
    inserts = [call.account for call in gcp.calls if call.action == "compute.instances.insert"]
    assert inserts == [DEPLOYER] * 3 + [stack.outputs["head_service_account"]]


def test_another_machine_sees_no_change_though_a_newer_image_is_out(gcp, stack, tmp_path):
    gcp.image_serial += 1
    stack.project.on_another_machine(tmp_path).up("--expect-no-changes")


def test_the_heads_role_covered_its_calls_and_reaches_no_further(gcp, stack):
    head, worker = stack.outputs["head_service_account"], stack.outputs["worker_service_account"]
    made = {call.action.removeprefix("compute.") for call in gcp.calls if call.account == head}
    assert made == {"instances.list", "instances.get", "instances.insert", "instances.setLabels", "zoneOperations.get"}
    assert gcp.rejected == []

    def may_delete(account, name):
        instance = f"projects/my-project/zones/us-east1-c/instances/{name}"
        return gcp_iam.allowed(gcp, account, "compute.instances.delete", instance)

    assert may_delete(head, f"ray-{stack.name}-worker-1-compute")
    assert not may_delete(head, f"ray-{stack.name}-head-1-compute")
    assert not may_delete(head, "ray-another-worker-1-compute")
    assert not may_delete(worker, f"ray-{stack.name}-worker-1-compute")
    assert not gcp_iam.allowed(gcp, head, "iam.serviceAccounts.actAs", f"serviceAccounts/{head}")


@pytest.mark.extended
def test_a_changed_group_is_replaced_under_a_running_head(gcp, stack):
    def names():
        return {each["labels"]["ray-node-type"]: each["name"] for each in gcp.instances(stack.name)}

    before, workers = names(), {"t4": {"min": 2, "max": 2, "disk_gb": 200}}
    stack.project.configure(overrides={"workers": workers, "gcp": {"labels": {"team": "ml"}}, "launch_timeout": "5m"})
    assert "(groups: t4)" in stack.project.up()
    assert names()["head"] == before["head"]
    nodes = [(each["disks"][0]["initializeParams"]["diskSizeGb"], each["labels"]["team"]) for each in gcp.instances()]
    assert sorted(nodes) == [(100, "ml"), (200, "ml"), (200, "ml")]


def test_credentials_for_another_project_are_refused(gcp, stack):
    before = len(gcp.instances(stack.name))
    output = stack.project.destroy(fails=True, GOOGLE_OAUTH_ACCESS_TOKEN="stranger")
    assert "could not list the nodes in the GCP project my-project" in output
    assert len(gcp.instances(stack.name)) == before > 0
    gcp.rejected.clear()


def test_destroy_leaves_nothing_not_even_a_stopped_machine_on_a_later_page(gcp, stack, monkeypatch):
    monkeypatch.setattr(gcp, "page_size", 1)
    gcp.stop(max(gcp.instances(stack.name), key=lambda each: each["name"]))
    stack.project.destroy()
    assert gcp.inventory() == stack.before
    assert gcp.deleted_in_use == gcp.rejected == []
    assert "compute.googleapis.com" in gcp.enabled


def test_nothing_touched_rays_own_account_or_the_projects_metadata(gcp, stack):
    assert any(call.account == DEPLOYER and "setIamPolicy" in call.path for call in gcp.calls)
    assert [
        call for call in gcp.calls if "ray-autoscaler-sa" in repr(call) or "CommonInstanceMetadata" in call.path
    ] == []


@pytest.mark.extended
def test_up_after_destroy_with_private_nodes_a_private_image_and_stock_ray(gcp, stack, registry):
    image = "us-east1-docker.pkg.dev/my-project/ml/train:1"
    registry.push(image)
    first_call, project = len(gcp.calls), stack.project
    settings = {"network": {"private": True}, "ssh_from": ["192.0.2.0/24"]}
    project.configure(overrides={"launch": False, "gcp": settings, "software": {"image": image, "pip": None}})
    project.up()
    project.ray("up", "--yes")
    assert image in project.ray("exec", "cat /image")
    project.ray("down", "--yes")
    assert gcp.instances() == []
    assert "ray-autoscaler-sa" not in repr(gcp.calls[first_call:])
    project.destroy()
    assert gcp.inventory() == stack.before
