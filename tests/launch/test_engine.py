"""How a step finds the `pulumi` above it, and the note that an earlier step of the same update has left."""

import os
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.faults

LEAVE = "leave_note('ray', UpdateNote(when_busy='interrupt', timeout=1))"
READ = "print(getattr(read_note('ray'), 'when_busy', None))"
CONTAINER = ("unshare", "--pid", "--fork", "--mount-proc")
DAY = 24 * 3600


@pytest.fixture
def pulumi(tmp_path):
    """Starts a process named pulumi, which runs each line of its input as a step. All share one temp folder."""

    def start(arguments="up --yes", within=()):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([*within, script, *arguments.split()], env={"TMPDIR": tmp_path}, **pipes)

    script = tmp_path / "pulumi"
    step = f'{sys.executable} -c "from rayform.launch.engine import *; $line"'
    script.write_text(f"#!/bin/sh\nwhile read -r line; do {step}; done\n")
    script.chmod(0o755)
    return start


def finish(process, *steps):
    output, _ = process.communicate("".join(f"{step}\n" for step in steps))
    assert process.returncode == 0
    return output.split()


def leave_a_note_and_pause(process):
    print(f"{LEAVE}; print('left')", file=process.stdin, flush=True)
    assert process.stdout.readline() == "left\n"
    return process


@pytest.mark.parametrize(
    ("arguments", "seen"),
    [
        ("up --yes", "interrupt True None"),
        ("--cwd infra update -m destroy", "interrupt True None"),
        ("destroy -m up", "None False None"),
    ],
)
def test_a_step_knows_an_update_from_a_destroy_and_finds_its_own_clusters_note(pulumi, arguments, seen):
    assert finish(pulumi(arguments), LEAVE, f"{READ}; print(is_update(), read_note('other'))") == seen.split()


@pytest.mark.usefixtures("rig_available")
def test_an_update_in_a_container_leaves_the_note_of_one_that_it_cannot_see(pulumi):
    outside = leave_a_note_and_pause(pulumi())
    finish(pulumi(within=CONTAINER), LEAVE)
    assert finish(outside, READ) == ["interrupt"]


@pytest.mark.usefixtures("rig_available")
def test_what_an_update_allows_is_not_taken_over_by_another_with_the_same_pid(pulumi):
    first, beside_it = pulumi(within=CONTAINER), pulumi(within=CONTAINER)
    leave_a_note_and_pause(first)
    assert finish(beside_it, READ) == ["None"]
    assert finish(first, READ) == ["interrupt"]
    assert finish(pulumi(within=CONTAINER), READ) == ["None"]


def test_a_note_is_found_after_the_clock_has_been_set(pulumi):
    # Linux works out a process's start from the time of the boot, which moves with the clock.
    set_clock = "boot = psutil.boot_time(); psutil._psplatform.boot_time = lambda: boot + 90"
    assert finish(pulumi(), LEAVE, f"{set_clock}; {READ}") == ["interrupt"]


def test_old_notes_are_removed(pulumi, tmp_path):
    finish(pulumi(), LEAVE)
    (old,) = tmp_path.glob("rayform-update-*")
    os.utime(old, (time.time() - 31 * DAY,) * 2)
    finish(pulumi(), LEAVE)
    assert (old.exists(), len(list(tmp_path.glob("rayform-update-*")))) == (False, 1)
