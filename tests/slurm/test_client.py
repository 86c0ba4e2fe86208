"""What the launcher does on the login node, with an squeue that follows a script."""

import os

import pytest

from rayform.core.errors import LaunchError
from rayform.slurm.launch import Job


@pytest.fixture
def squeue(tmp_path, monkeypatch):
    """Takes the body of squeue, in which $calls counts from 1. Returns the file that counts them."""

    def install(body):
        (tmp_path / "squeue").write_text(f"#!/bin/bash\ncd {tmp_path}; echo >>calls; calls=$(wc -l <calls)\n{body}\n")
        (tmp_path / "squeue").chmod(0o755)
        return tmp_path / "calls"

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (tmp_path / "a-7").mkdir()
    for name in ("summary", "token", "facts"):
        (tmp_path / "a-7" / name).write_text(name)
    return install


def wait_for(folder):
    return Job(name="a").call("wait_for", "7", str(folder), "60")


def test_a_starting_job_costs_the_controller_few_calls(squeue, tmp_path):
    calls = squeue("( ((calls == 1)) && sleep 4 && mv a-7/facts a-7/ready) >/dev/null & echo 'RUNNING (None)'")
    assert wait_for(tmp_path) == ["facts", "token"]
    assert len(calls.read_text()) <= 4


def test_a_busy_controller_does_not_end_the_wait(squeue, tmp_path):
    squeue("((calls > 1)) || { echo 'Socket timed out' >&2; exit 1; }; mv a-7/facts a-7/ready; echo 'RUNNING (None)'")
    assert wait_for(tmp_path) == ["facts", "token"]


def test_a_job_that_has_gone_ends_the_wait_with_its_log(squeue, tmp_path, capfd):
    squeue("echo 'no Ray here' >a-7.log")
    with pytest.raises(LaunchError):
        wait_for(tmp_path)
    assert "job 7 ended before Ray was up:\nno Ray here" in capfd.readouterr().err
