import json

from rayform import RayCluster
from rayform.spec.load import merge
from tests.specs import SLURM

CONTAINER = {"engine": "cscs", "image": "/a.sqsh", "dockerfile": "Dockerfile"}


def job_digest(cloud, **changes):
    cloud.run(lambda: RayCluster("ray", merge(SLURM, changes)).outputs)
    return json.loads(cloud.inputs("Command")["ray-up"]["stdin"])["settings"]


def test_a_job_that_an_earlier_release_submitted_is_kept(cloud):
    assert job_digest(cloud, slurm={"container": CONTAINER}) == "f79e86e3bbbe"


def test_build_options_keep_the_job_and_storage_replaces_it(cloud):
    before = job_digest(cloud, slurm={"container": CONTAINER})
    assert job_digest(cloud, slurm={"container": CONTAINER | {"build_options": "--no-cache"}}) == before
    assert job_digest(cloud, slurm={"container": CONTAINER}, storage=True) != before
