"""What stacks have stored. If one of these fails, an upgrade would replace or strand running clusters.

Never edit `stored/format-*.json` to make them pass: add an alias or a migration. New resources may be added.
"""

import base64
import json
import pickle
import subprocess

import pytest

from rayform import RayCluster
from rayform.local.nodes import LocalNodes
from tests.specs import AWS
from tests.stored import replay
from tests.stored.record import SPECS, record


@pytest.mark.parametrize("name", SPECS)
def test_an_unchanged_spec_keeps_its_resources_and_its_nodes(cloud, home, name):
    stored, now = replay.FORMAT_1[name], record(cloud, name)
    assert set(stored["resources"]) - {*now["resources"], *cloud.aliases()} == set()
    if "format_1" in (digests := now["digests"]):
        digests = {"home": digests["home"], "everything": digests["everything"], "groups": digests["format_1"][0]}
    else:
        digests = digests["settings_as_written"]
    assert (digests, now["triggers"]) == (stored["digests"], stored["triggers"])


def test_a_stored_local_stack_still_removes_its_nodes(home):
    saved = replay.FORMAT_1["local"]["teardown"] | {"auth_token": "token"}
    nodes = LocalNodes(json.loads(saved["request"])["config"]["provider"]["root"])
    nodes.create({"ray-node-type": "head", "ray-user-node-type": "head"})
    (head,) = nodes.tags()
    with subprocess.Popen(["sleep", "60"], env=nodes.environment(head), start_new_session=True) as process:
        pickle.loads(base64.b64decode(saved["__provider"])).delete("teardown", saved)
        assert process.wait(10) < 0
    assert not nodes.root.exists()


def test_a_stored_slurm_stack_still_cancels_its_job_by_name(tmp_path):
    name = json.loads(replay.FORMAT_1["slurm"]["teardown"]["stdin"])["name"]
    scripts = {
        "squeue": f'[ -e cancelled ] || case "$*" in *--name={name}\\ *) echo 7;; esac',
        "scancel": 'echo "$@" >cancelled',
    }
    for program, text in scripts.items():
        (tmp_path / program).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / program).chmod(0o755)
    replay.destroy("slurm", tmp_path, PATH=f"{tmp_path}:/usr/bin:/bin")
    assert (tmp_path / "cancelled").read_text().split()[-1] == "7"


@pytest.mark.parametrize("name", ["gcp", "local"])
def test_stock_ray_can_load_the_node_provider_that_a_stored_config_names(name):
    from ray.autoscaler._private.providers import _get_node_provider_cls
    from ray.autoscaler.node_provider import NodeProvider

    saved = replay.FORMAT_1[name]["teardown"]
    provider = json.loads(saved.get("stdin") or saved["request"])["config"]["provider"]
    assert issubclass(_get_node_provider_cls(provider), NodeProvider)


def test_stacks_and_projects_with_one_spec_get_clusters_of_their_own(cloud):
    def name(stack, project):
        return cloud.run(lambda: RayCluster("ray", AWS).cluster_name, stack, project)

    assert len({name("dev", "shop"), name("prod", "shop"), name("dev", "other")}) == 3
