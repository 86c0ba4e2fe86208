"""Ray cluster files in three common styles, imported and launched, with a job that needs what they installed."""

import pytest
import yaml

from rayform.core.versions import launcher_ray_version
from tests.rig.wheels import write_wheel

pytestmark = [pytest.mark.aws, pytest.mark.extended]

IMAGE = f"rayproject/ray:{launcher_ray_version()}-py311-cpu"
START = """ray start --head --resources='{"slot": 1}' --object-store-memory=1073741824"""
SHARED = {
    "cluster_name": "imported",
    "max_workers": 0,
    "provider": {"type": "aws", "region": "us-west-2", "availability_zone": "us-west-2a"},
    "auth": {"ssh_user": "ubuntu"},
    "head_node_type": "only",
    "available_node_types": {"only": {"node_config": {"InstanceType": "m6i.large"}}},
}
STYLES = {
    "conda": {
        "setup_commands": [
            "wget https://example.com/Miniconda3-latest-Linux-x86_64.sh -O m.sh && bash m.sh -b -p ~/miniconda3",
            "~/miniconda3/bin/conda create -y -n work python=3.11 || true",
            "conda activate work && pip install -U ray[default] owners==1.0",
            "yes conda | head -n 1 > ~/style",
            "echo 'export STYLE=$(cat ~/style)' >> ~/.bashrc",
        ],
        "head_start_ray_commands": ["conda activate work && ray stop", f"conda activate work && {START}"],
    },
    "venv": {
        "file_mounts": {"~/wheels": "./wheels"},
        "setup_commands": ["python3 -m venv ~/env", "~/env/bin/pip install --no-index ray ~/wheels/*.whl"],
        "head_start_ray_commands": ["~/env/bin/ray stop", f"STYLE=venv ~/env/bin/{START}"],
    },
    "docker": {
        "docker": {"image": IMAGE, "container_name": "work", "run_options": ["-v /srv/host:/host", "-e STYLE=docker"]},
        "initialization_commands": [
            "sudo apt-get update && sudo apt-get install -y docker.io",
            "sudo mkdir -p /srv/host; echo docker | sudo tee /srv/host/style",
        ],
        "setup_commands": ["pip install owners==1.0", "test $(cat /host/style) = docker"],
        "head_start_ray_commands": ["ray stop", START],
    },
}
JOB = """
import os, ray
look = ray.remote(resources={"slot": 1})(lambda: f"{__import__('owners').version} in {os.environ['STYLE']}")
print(ray.get(look.remote()))
"""


@pytest.fixture(scope="module")
def project(aws_project, registry, mirror):
    registry.push(IMAGE, user="ray")
    mirror.publish("owners", "1.0")
    project = aws_project("imports")
    project.configure(**{"aws:region": "us-west-2"})
    (project.folder / "wheels").mkdir()
    write_wheel(project.folder / "wheels", "owners", "1.0")
    yield project
    project.destroy()


@pytest.mark.parametrize("style", STYLES)
def test_an_import_runs_its_owners_work(style, project):
    # With a disk of its own size, each gets a new machine on the same network.
    disks = [{"DeviceName": "/dev/sda1", "Ebs": {"VolumeSize": 100 + len(style)}}]
    file = SHARED | STYLES[style]
    file["available_node_types"]["only"]["node_config"]["BlockDeviceMappings"] = disks
    (project.folder / "ray.yml").write_text(yaml.safe_dump(file))
    project.run("sh", "-c", ".venv/bin/rayform import ray.yml >spec.yaml")
    project.configure("spec.yaml")
    project.up()
    assert f"1.0 in {style}" in project.rayform("submit", "--", "python", "-c", JOB)
