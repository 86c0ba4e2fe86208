"""A whole life on the oldest Ray with Python 3.10, both of which come from the user's project."""

import subprocess

import pytest
import uv

from rayform.core.versions import OLDEST_RAY
from tests.rig.paths import DOWNLOADS
from tests.rig.wheels import BUILD_SYSTEM, write_project

pytestmark = [pytest.mark.software, pytest.mark.extended]

SPEC = {
    "name": "oldest",
    "aws": {"region": "us-west-2", "zones": ["us-west-2a"], "network": {"cidr": "10.63.0.0/16"}},
    "head": {"machine": "m6i.large"},
    "workers": {"main": {"machine": "c5.large", "max": 1}},
    "software": {"project": {"path": "app", "extras": "gpu"}, "apt": "rig-tool", "setup": "echo once >>~/ran"},
    "idle_timeout": "30m",
    "launch_timeout": "5m",
}
TABLE = """
requires-python = "==3.10.*"
dependencies = ["ray[default]=={ray}", {more}]
optional-dependencies.gpu = ["torch"]
[tool.uv]
environments = ["sys_platform == 'linux'"]
sources.torch = {{index = "pytorch"}}
index = [{{name = "pytorch", url = "{mirror}/torch", explicit = true}}]
"""
SEEN = "[ray.__version__, sys.version_info[1], *map(version, ['app', 'torch', 'small'])]"
WITHOUT_THE_TOKEN = "curl -so /dev/null -w '%{http_code}' http://127.0.0.1:8265/api/jobs/"


def test_a_whole_life(aws, aws_project, mirror):
    def lock(ray, code, more=""):
        table = TABLE.format(ray=ray, more=more, mirror=mirror.url) + BUILD_SYSTEM
        write_project(project.folder / "app", "app", table, f"version = '{code}'")
        options = ["--no-cache", "--python", DOWNLOADS / "old-python/bin/python"]
        subprocess.run(
            [uv.find_uv_bin(), "lock", *options], cwd=project.folder / "app", env=mirror.environment, check=True
        )

    before, project = aws.inventory(), aws_project("dev", SPEC)
    mirror.publish("torch", "1.0")
    mirror.publish("torch", "2.0+cu128", index="torch")
    mirror.publish("small", "1.0")
    lock(OLDEST_RAY, "first")
    mirror.publish("torch", "3.0+cu128", index="torch")
    try:
        project.up()
        assert project.rayform("ssh", WITHOUT_THE_TOKEN).endswith("401")
        assert "42" in project.rayform("submit", "--", "python", "-c", "print(6 * 7)")
        project.start_probe("first", SEEN)
        first = [OLDEST_RAY, 10, "first", "2.0+cu128", None]
        assert project.probe(["first"], "main") == [[first, first]]
        machines = {each.id for each in aws.instances(project.outputs()["cluster_name"])}

        lock(OLDEST_RAY, "second", more='"small"')
        project.up()
        project.start_probe("second", SEEN)
        second = [OLDEST_RAY, 10, "second", "2.0+cu128", "1.0"]
        assert project.probe(["first", "second"], "main") == [[first, first], [second, second]]

        lock("2.60.1", "third")
        project.configure(overrides={"software": {"apt": []}})
        assert "Ray restarts because of: software.apt, the version of Ray." in project.preview()
        assert "this update would kill running work" in project.up(fails=True)
        project.probe(["first", "second"], "")
        project.rayform("ssh", "echo kept >/scratch/notes")
        project.up()
        project.start_probe("third", SEEN + " + [open(os.path.expanduser('~/ran')).read(), os.system('rig-tool') > 0]")
        third = ["2.60.1", 10, "third", "2.0+cu128", None, "once\n", True]
        assert project.probe(["third"], "main") == [[third, third]]
        assert project.rayform("ssh", f"cat /scratch/notes; {WITHOUT_THE_TOKEN}").split()[-2:] == ["kept", "401"]
        assert project.status()["agents"].keys() == machines
    finally:
        project.destroy()
    assert aws.inventory() == before
