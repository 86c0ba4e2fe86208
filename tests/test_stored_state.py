"""What stacks have stored. If one of these fails, an upgrade would replace or strand running clusters.

Do not update the snapshots or `stored/`: add an alias or a migration. New resources may be added.
"""

import json
from pathlib import Path

import pytest
from pulumi.dynamic.dynamic import serialize_provider

from rayform import RayCluster
from rayform.launch import down
from rayform.launch.__main__ import run
from rayform.launch.request import Request, Secrets
from rayform.local import resources
from rayform.slurm import launch
from rayform.slurm.launch import Job
from rayform.spec.load import merge
from tests.launch.fakes import FakeFleet, node
from tests.specs import AWS, GCP, LOCAL, SLURM

EXTRAS = {"workers": {"cpu": {"placement_group": True}}, "buckets": {"read": "corpus"}, "shutdown": {"idle": "1h"}}
SPECS = {
    "aws": merge(AWS, EXTRAS | {"aws": {"zones": ["us-west-2a"], "ssh_from": "10.0.0.0/8"}}),
    "aws-private": merge(AWS, {"aws": {"zones": ["us-west-2a"], "network": {"private": True}}}),
    "gcp": merge(GCP, EXTRAS | {"gcp": {"network": {"private": True}}}),
    "local": LOCAL,
    "slurm": SLURM,
}


def deploy(cloud, name):
    made = []

    def program():
        made.append(RayCluster("ray", SPECS[name]))
        return made[0].outputs

    cloud.run(program)
    return made[0]


def urns(resource, above=""):
    path = f"{above}{resource._type}"
    yield f"{path}::{resource._name}"
    for child in resource._childResources:
        yield from urns(child, f"{path}$")


@pytest.mark.parametrize("name", SPECS)
def test_every_childs_urn(cloud, name, snapshot, home):
    assert sorted(urns(deploy(cloud, name))) == snapshot


@pytest.mark.parametrize("name", ["aws", "gcp"])
def test_what_replaces_a_cluster_and_what_destroy_runs(cloud, name, snapshot):
    deploy(cloud, name)
    teardown = cloud.inputs("Command")["ray-teardown"]
    fingerprint = Request.model_validate_json(teardown["stdin"]).fingerprint
    assert (teardown["triggers"], teardown["delete"], sorted(teardown["environment"]), fingerprint.home) == snapshot


def test_the_local_providers_are_stored_by_name(snapshot):
    providers = [resources.GateProvider, resources.TeardownProvider, resources.UpProvider]
    assert [serialize_provider(each()) for each in providers] == snapshot


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("stored").glob("*.json")), ids=lambda path: path.stem)
def test_saved_delete_inputs_still_remove_the_nodes(path, monkeypatch, home):
    saved, fleet = json.loads(path.read_text()), FakeFleet(node("h", "head"), node("w"))
    monkeypatch.setattr(down, "open_fleet", lambda request, secrets: fleet)
    run("down", Request(**saved["stdin"]), Secrets(**saved["secrets"]))
    assert fleet.present == []


def test_stacks_and_projects_with_one_spec_get_clusters_of_their_own(cloud):
    def name(stack, project):
        return cloud.run(lambda: RayCluster("ray", AWS).cluster_name, stack, project)

    assert len({name("dev", "shop"), name("prod", "shop"), name("dev", "other")}) == 3


def test_a_saved_slurm_job_is_still_cancelled_by_its_name(cloud, monkeypatch, snapshot):
    deploy(cloud, "slurm")
    teardown = cloud.inputs("Command")["ray-teardown"]
    assert (teardown["triggers"], teardown["delete"]) == snapshot

    calls = []
    monkeypatch.setattr(Job, "call", lambda job, function: calls.append((job.name, job.ssh, function)))
    launch.down(Job.model_validate_json('{"format": 1, "name": "train-dev-0a1b2c-3d4e", "ssh": "alps"}'))
    assert calls == [("train-dev-0a1b2c-3d4e", "alps", "cancel")]
