import subprocess
from importlib.resources import files

from rayform.aws.fleet import Ec2Fleet
from rayform.gcp.fleet import GceFleet
from rayform.launch.ray_adapter.up_hooks import launch_workers
from tests.specs import AWS, config_of


class Provider:
    def __init__(self, **present):
        self.counts = present

    def non_terminated_nodes(self, tags):
        return ["id"] * self.counts.get(tags["ray-user-node-type"], 0)

    def create_node(self, node_config, tags, count):
        if node_config["UserData"] == "refused":
            raise RuntimeError
        name = tags["ray-user-node-type"]
        self.counts[name] = self.counts.get(name, 0) + count


def test_a_second_try_launches_only_what_is_missing_and_a_refusal_stops_no_other_group():
    config = config_of(AWS, workers={name: {"machine": "c5.large", "min": 3, "max": 5} for name in "abcd"})
    config["auth"], provider = {}, Provider(b=1, c=3)
    launch_workers(provider, config, {name: {"UserData": "refused" if name == "a" else ""} for name in "abcd"})
    assert provider.counts == {"b": 3, "c": 3, "d": 3}


def test_a_users_own_boot_script_is_never_replaced():
    own = {"UserData": "mine", "metadata": {"items": [{"key": "startup-script-url", "value": "gs://mine"}]}}
    assert [fleet.run_at_boot(None, own, "ours") for fleet in (Ec2Fleet, GceFleet)] == [None, None]


def test_a_worker_that_no_head_claims_powers_off(tmp_path):
    for name, text in {"systemd-run": 'echo "$2"; shift 2; exec "$@"', "shutdown": 'echo shutdown "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "sh").symlink_to("/bin/sh")
    script = (files("rayform.node") / "setup/unclaimed-watch.sh").read_text()
    output = subprocess.check_output(["/bin/sh", "-c", script], env={"PATH": str(tmp_path)}, text=True)
    assert output.splitlines() == ["--on-active=45min", "shutdown -h now"]
