import subprocess

import pytest

from rayform.launch.ray_adapter.up_hooks import launch_workers
from rayform.node.agent import boot_script
from tests.rig.project import eventually
from tests.specs import AWS, config_of


class Provider:
    boot_script_for = staticmethod(boot_script.for_ec2)

    def __init__(self, **present):
        self.counts = present

    def non_terminated_nodes(self, tags):
        return ["id"] * self.counts.get(tags["ray-user-node-type"], 0)

    def create_node(self, node_config, tags, count):
        if tags["ray-user-node-type"] == "a":
            raise RuntimeError
        name = tags["ray-user-node-type"]
        self.user_data = node_config["UserData"]
        self.counts[name] = self.counts.get(name, 0) + count


def test_a_second_try_launches_only_what_is_missing_and_a_refusal_stops_no_other_group():
    config = config_of(AWS, workers={name: {"machine": "c5.large", "min": 3, "max": 5} for name in "abcd"})
    config["auth"], provider = {}, Provider(b=1, c=3)
    launch_workers(provider, config, dict.fromkeys("abcd", ""))
    assert provider.counts == {"b": 3, "c": 3, "d": 3}


@pytest.mark.parametrize(
    ("image", "helper"),
    [
        ("123456789012.dkr.ecr.us-east-2.amazonaws.com/train:1", '{"credsStore": "ecr-login"}'),
        ("rayproject/ray:2.61.0-py311", ""),
        ("it's $(not) a command", ""),
    ],
)
def test_they_pull_their_image_at_boot_with_a_login_helper_that_the_machine_has(tmp_path, image, helper):
    config, provider = config_of(AWS, workers={"b": {"machine": "c5.large", "min": 1, "max": 1}}), Provider()
    launch_workers(provider, config | {"auth": {}}, {"b": image})
    for name in ("docker", "docker-credential-ecr-login"):
        (tmp_path / name).write_text('#!/bin/sh\necho "$*: $(cat "$DOCKER_CONFIG/config.json" 2>/dev/null)"\n')
        (tmp_path / name).chmod(0o755)
    script = provider.user_data.replace("/opt/rayform/watch", str(tmp_path)).rpartition("exec sh start-watch")[0]
    (log := tmp_path / "pull-image.log").touch()
    subprocess.run(["sh", "-c", script], env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, check=True)
    assert eventually(log.read_text) == f"pull --quiet -- {image}: {helper}\n"
