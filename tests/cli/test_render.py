import subprocess
import sys
from importlib.resources import files

import yaml
from click.testing import CliRunner

from rayform.cli import main
from tests.rig.paths import REPOSITORY


def test_render_applies_a_stacks_overrides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Pulumi.dev.yaml").write_text("config:\n  rayform:overrides: {workers: {cpu: {max: 9}}}\n")
    result = CliRunner().invoke(main, ["render", str(REPOSITORY / "ray_configs/dev.yaml"), "--stack", "dev"])
    assert yaml.safe_load(result.stdout)["max_workers"] == 9


def test_render_reports_mistakes_on_standard_error(tmp_path):
    (tmp_path / "spec.yaml").write_text("nmae: a\n")
    result = CliRunner().invoke(main, ["render", str(tmp_path / "spec.yaml")])
    assert (result.exit_code, result.stdout) == (1, "")
    assert "spec.yaml:1: nmae: unknown key; did you mean name?" in result.stderr


def test_rendering_and_launching_import_neither_pulumi_nor_ray():
    modules = "rayform.cli.render, rayform.aws.config, rayform.launch.up, rayform.launch.teardown"
    program = f"import sys, {modules}; print(sorted({{'pulumi', 'ray', 'boto3'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_the_demo_runs_the_shipped_local_spec():
    assert (files("rayform.cli.demo") / "local.yaml").read_text() == (REPOSITORY / "ray_configs/local.yaml").read_text()
