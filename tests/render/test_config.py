import copy
import json
import re
from importlib.resources import files

import botocore.session
import botocore.validate
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig

from rayform.core.names import cluster_name
from rayform.render.yaml_text import config_to_yaml
from tests.specs import ON_SLURM, SHIPPED, config_of

each_shipped_spec = pytest.mark.parametrize("path", sorted(set(SHIPPED) - set(ON_SLURM)), ids=lambda path: path.stem)


@each_shipped_spec
def test_snapshot(path, snapshot):
    assert config_to_yaml(config_of(path)) == snapshot


@each_shipped_spec
def test_ray_accepts_the_config_and_adds_no_default_to_it(path):
    config = yaml.safe_load(config_to_yaml(config_of(path)))
    prepared = prepare_config(copy.deepcopy(config))
    validate_config(prepared)
    assert prepared == config


@each_shipped_spec
def test_autoscaler_v2_sets_each_worker_up_once(path):
    config = config_of(path)
    read = AutoscalingConfig(prepare_config(copy.deepcopy(config)) | {"auth": {}}, skip_content_hash=True)
    for name, node_type in config["available_node_types"].items():
        assert read.get_node_type_configs()[name].min_worker_nodes == node_type["min_workers"]
        if name != "head":
            assert read.get_worker_setup_commands(name) == node_type["worker_setup_commands"]


def test_every_top_level_key_of_rays_schema_is_written():
    schema = json.loads((files("ray.autoscaler") / "ray-schema.json").read_text())
    assert set(schema["properties"]) - set(config_of()) == {"no_restart"}  # Ray's own, for the head's copy


def test_node_configs_are_valid_run_instances_requests():
    shape = botocore.session.get_session().get_service_model("ec2").operation_model("RunInstances").input_shape
    for node_type in config_of(workers={"cpu": {"spot": {"max_price": 1.0}}})["available_node_types"].values():
        request = {key: value for key, value in node_type["node_config"].items() if key != "SubnetIds"}
        botocore.validate.validate_parameters(request | {"MinCount": 1, "MaxCount": 1}, shape)
    assert request["InstanceMarketOptions"]["SpotOptions"]["MaxPrice"] == "1"


def test_the_head_takes_no_tasks_unless_asked():
    def resources(**head):
        return config_of(head={"machine": "g4dn.xlarge", **head})["available_node_types"]["head"]["resources"]

    assert resources() == {"CPU": 0, "GPU": 0}
    assert resources(run_tasks=True) == {"CPU": 4, "GPU": 1, "accelerator_type:T4": 1}


def test_a_groups_own_settings_win():
    own = {"resources": {"CPU": 3, "licence": 1}, "labels": {"tier": "a"}, "node_config": {"EbsOptimized": True}}
    node_type = config_of(workers={"cpu": own})["available_node_types"]["cpu"]
    assert own["resources"].items() < node_type["resources"].items()
    assert node_type["labels"] == {"rayform/group": "cpu", "tier": "a"}
    assert node_type["node_config"]["EbsOptimized"] is True


@pytest.mark.parametrize(
    ("aws", "through_ssm", "internal"),
    [
        ({}, True, True),
        ({"ssh_from": "203.0.113.0/24"}, False, False),
        ({"ssh_from": "10.0.0.0/8", "network": {"private": True}}, False, True),
    ],
)
def test_how_the_launcher_reaches_the_head(aws, through_ssm, internal):
    config = config_of(aws=aws)
    assert ("ssh_proxy_command" in config["auth"]) == through_ssm
    assert config["provider"]["use_internal_ips"] == internal


@given(st.from_regex(r"[a-z][a-z0-9_]{0,39}", fullmatch=True), st.text(min_size=1))
def test_cluster_names_fit_every_cloud_and_differ_by_stack_and_project(name, stack):
    names = {cluster_name(name, stack, "a"), cluster_name(name, stack, "b"), cluster_name(name, stack + "x", "a")}
    assert len(names) == 3
    assert all(re.fullmatch(r"[a-z][a-z0-9-]{0,33}[a-z0-9]", each) for each in names)
