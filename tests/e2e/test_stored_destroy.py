"""A stack of format 1 is destroyed by its saved command line, through today's fleets."""

import pytest

from rayform.node.clouds.gcp_api import Api, Instances
from tests.rig.gcp_cloud import DEPLOYER
from tests.rig.gcp_props import NODE_CONFIG, PLACE, node_tags
from tests.stored import replay


@pytest.mark.aws
def test_on_aws(aws, tmp_path):
    cluster = replay.cluster_name("aws")
    assert len(aws.add_props(cluster, 2)) == len(aws.instances(cluster))
    replay.destroy("aws", tmp_path, **aws.environment)
    assert aws.instances(cluster) == []


@pytest.mark.gcp
def test_on_gcp(gcp, tmp_path, monkeypatch):
    from google.oauth2.credentials import Credentials

    monkeypatch.setenv("REQUESTS_CA_BUNDLE", gcp.environment["REQUESTS_CA_BUNDLE"])
    cluster = replay.cluster_name("gcp")
    labels = node_tags(cluster) | {"ray-cluster-name": cluster}
    machine = {"machineType": f"zones/{PLACE['zone']}/machineTypes/{NODE_CONFIG['machineType']}"}
    Instances(Api(Credentials(DEPLOYER)), **PLACE).create(NODE_CONFIG | machine | {"name": "stored", "labels": labels})
    assert len(gcp.instances(cluster)) == 1
    replay.destroy("gcp", tmp_path, **gcp.environment)
    assert gcp.instances(cluster) == []
