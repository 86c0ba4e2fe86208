"""check.sh and mounts.sh, with scripts in place of every tool that would change this machine."""

import os
import subprocess

import pytest

from tests.rig.paths import REPOSITORY

pytestmark = pytest.mark.training

SETUP = REPOSITORY / "components/rayform/node/setup"
RECORDED = 'printf "%s\\n" "${0##*/}" "$@" >>~/calls'


@pytest.fixture
def node(home):
    (state := home / ".rayform").mkdir()
    (tools := home / "bin").mkdir()

    def run(script, *arguments, files=(), **programs):
        for name, text in {"set-up": "", "group": "train", **dict(files)}.items():
            (state / name).write_text(text)
        for name, text in {"python": "echo 2", "sudo": 'shift; exec "$@"', **programs}.items():
            (tools / name).write_text(f"#!/bin/sh\n{text}\n")
            (tools / name).chmod(0o755)
        variables = {"HOME": str(home), "PATH": f"{tools}:{os.defpath}", "RAYFORM_RAY": "2"}
        return subprocess.run(["bash", SETUP / script, *arguments], env=variables, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("files", "listing", "reason"),
    [
        ({"efa": "2"}, "echo fi_getinfo: -61; exit 61", "EFA does not work: fi_getinfo: -61"),
        ({"efa": "2"}, "echo domain: a; echo domain: a", "has 2 EFA interface(s), but 1 work"),
        ({"efa": "1", "gpus": "1"}, "echo domain: a", "NCCL would use TCP"),
        ({"tpus": "64"}, "", "has 64 TPU chip(s)"),
        ({"efa": "2"}, "echo domain: a; echo domain: b", ""),
    ],
)
def test_a_node_whose_devices_do_not_work_does_not_join(files, listing, reason, node):
    result = node("check.sh", files=files, fi_info=listing, **{"nvidia-smi": "echo GPU 0"})
    assert (bool(result.returncode), reason in result.stdout) == (bool(reason), True), result


def test_a_folder_of_the_root_disk_is_no_mount(node, tmp_path):
    assert f"nothing is mounted at {tmp_path}" in node("check.sh", tmp_path).stdout


def test_a_prefix_reaches_the_client_as_it_was_typed(node, home):
    prefix = "a b/$(touch x);'c'"
    assert node("mounts.sh", home / "data", "gs", f"gs://corpus/{prefix}", "ro", gcsfuse=RECORDED).returncode == 0
    words = (home / "calls").read_text().splitlines()
    assert {f"--only-dir={prefix}", "allow_other,ro", "corpus"} <= set(words)


def test_a_folder_with_files_is_not_hidden(node, home):
    assert "holds files" in node("mounts.sh", home / "bin", "gs", "gs://corpus", "ro", gcsfuse=RECORDED).stdout
