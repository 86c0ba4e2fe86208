"""The agent's rules, with a machine and a supervisor that say what each test wants."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rayform.node.agent import activity, boot_script, service
from rayform.node.agent.machine import Machine
from rayform.node.agent.messages import ENDING_NOTICE, Report
from rayform.node.agent.processes import processes
from rayform.node.agent.shutdown_clock import DEBUGGING_TIME, ORPHAN_TIME

pytestmark = pytest.mark.faults

AGENT = Path(service.__file__).parent
BOOT = 100_000


class Node(Machine):
    """Also stands in for the agent's SupervisorProcess."""

    def __init__(self, home, monkeypatch):
        self.home, self.clock_file = home, home / "clock"
        self.has_ray, self.used_for, self.report, self.notice = True, "", None, 0
        self.now, self.ended_at, self.warnings, self.commands = BOOT, None, [], []
        monkeypatch.setattr(service, "SupervisorProcess", lambda machine: self)

    def boot(self, group="head"):
        notice = [] if group == "head" else [lambda: self.notice]
        self.agent = (service.WorkerAgent if notice else service.HeadAgent)(self, self.now, *notice)
        return self

    def wait(self, seconds):
        """Returns whether the machine still runs."""
        for self.now in range(self.now + 5, self.now + seconds + 1, 5):  # noqa: B020
            if not self.ended_at:
                self.agent.step(self.now)
        return not self.ended_at

    def in_rays_environment(self, command):
        self.commands.append((self.now, command.split("/")[-1]))
        return ["true"]

    def runs_ray(self):
        return self.has_ray

    def activity(self, now):
        return self.used_for

    def warn(self, message):
        self.warnings.append(self.now)

    def end(self):
        self.ended_at = self.now

    def new_report(self, now):
        return self.report

    def is_due(self, now):
        return not self.report

    def prepare(self, *_):
        pass

    start = stop = send = prepare


@pytest.fixture
def node(tmp_path, monkeypatch):
    return Node(tmp_path, monkeypatch)


def test_work_and_people_keep_a_cluster_from_being_idle_and_people_are_warned_first(node):
    node.report = Report(BOOT, idle=1800, in_use="job a is running")
    assert node.boot().wait(4000)
    node.report, node.used_for = Report(BOOT, idle=1800), "a shell is open"
    assert node.wait(4000)
    node.used_for = ""
    assert node.wait(1795)
    assert not node.wait(5)
    assert [node.ended_at - each for each in node.warnings] == [ENDING_NOTICE, 60]
    assert node.commands == [(node.ended_at, "end_cluster.py 'shutdown.idle has passed'")]


def test_a_cluster_whose_job_has_ended_goes_though_a_shell_is_open(node):
    node.report, node.used_for = Report(BOOT, end_now_because="its job a succeeded"), "a shell is open"
    assert not node.boot().wait(5)


def test_after_ends_a_busy_cluster_and_holds_across_a_reboot_that_ray_does_not_survive(node):
    node.report, node.used_for = Report(BOOT, after=3600, in_use="job a is running"), "a shell is open"
    assert node.boot().wait(3000)
    node.report, node.has_ray = None, False
    assert not node.boot().wait(1000)
    assert node.ended_at == BOOT + 3600


def test_a_head_that_reboots_a_second_after_ray_has_started_is_brought_back(node):
    node.report = Report()
    node.boot().agent.step(BOOT)
    node.report = Report(BOOT)
    node.agent.step(BOOT + 1)
    node.report, node.has_ray, prepared = None, False, []
    node.prepare = lambda: prepared.append(True)
    node.boot().wait(5)
    assert prepared


@pytest.mark.parametrize(("limit", "left"), [({"after": 3600}, ENDING_NOTICE), ({"idle": 600}, 600)])
def test_a_limit_that_an_update_sets_ends_no_cluster_at_once(node, limit, left):
    node.report = Report(BOOT)
    assert node.boot().wait(7200)
    node.report = Report(BOOT, **limit)
    assert node.wait(left)
    assert not node.wait(10)


@pytest.mark.parametrize("report", [Report(BOOT, idle=60, unsure_because="no answer"), None])
def test_a_cluster_that_cannot_be_asked_is_kept_and_the_heartbeat_says_so(node, report):
    node.report = Report(BOOT, idle=60, in_use="job a is running")
    node.boot().wait(10)
    node.report = report
    assert node.wait(600)
    assert node.agent.heartbeat.unsure_because


def test_a_head_whose_set_up_failed_ends_itself_once_nobody_looks_at_it(node):
    node.has_ray, node.used_for = False, "a shell is open"
    assert node.boot().wait(2 * DEBUGGING_TIME)
    node.used_for = ""
    assert node.wait(DEBUGGING_TIME - 5)
    assert not node.wait(5)


def test_a_head_with_no_shutdown_is_kept_though_its_ray_has_died(node):
    node.report = Report(BOOT)
    node.boot().wait(10)
    node.report, node.has_ray = None, False
    assert node.boot().wait(2 * DEBUGGING_TIME)


def test_an_orphaned_worker_ends_itself_though_it_reboots(node):
    assert node.boot("cpu").wait(2 * ORPHAN_TIME)
    node.has_ray = False
    assert node.wait(ORPHAN_TIME - 5)
    assert not node.boot("cpu").wait(5)


def test_a_spot_worker_stops_ray_once_just_before_its_end(node):
    node.notice = BOOT + 120
    node.boot("cpu").wait(115)
    assert (node.agent.heartbeat.ends_at, node.commands) == (BOOT + 120, [(BOOT + 110, "ray stop --force")])


def add_process(root, pid, name, parent=1, terminal=False, typed_at=0, moved=0, session=None, command=""):
    (folder := root / str(pid) / "fd").mkdir(parents=True, exist_ok=True)
    files = {
        "stat": f"{pid} ({name}) S {parent} {pid} {pid} {34816 * terminal} 0",
        "status": f"NSsid:\t{session or pid}\n",
        "io": f"rchar: {moved}\nwchar: 0\n",
        "cmdline": command,
        "fd/0": "",
    }
    for file, text in files.items():
        (folder.parent / file).write_text(text)
    os.utime(folder / "0", (typed_at, typed_at))


@pytest.mark.parametrize(
    ("process", "seen"),
    [
        ({"name": "bash", "terminal": True, "typed_at": BOOT - 3000}, "a shell is open"),
        ({"name": "bash", "terminal": True, "typed_at": BOOT - 4000}, ""),
        ({"name": "make (all)", "terminal": True}, "a shell is open"),
        ({"name": "bash", "terminal": True, "typed_at": BOOT, "session": "7\t1"}, ""),
        ({"name": "rsync", "parent": 2}, "a command is running over ssh"),
        ({"name": "python", "parent": 2, "command": "python\0/home/a/.rayform-node/status.py"}, ""),
        ({"name": "raylet"}, ""),
    ],
)
def test_which_processes_count_as_somebody_using_the_head(tmp_path, process, seen):
    add_process(tmp_path, 2, "sshd")
    add_process(tmp_path, 7, **process)
    assert activity.Activity().look(processes(tmp_path), BOOT) == seen


def test_a_forwarded_connection_counts_only_while_it_carries_more_than_keepalives(tmp_path):
    watch, seen = activity.Activity(), []
    for moved in (9000, 9100, 12000, 12000):
        add_process(tmp_path, 2, "sshd", moved=moved)
        seen.append(bool(watch.look(processes(tmp_path), BOOT)))
    assert seen == [False, False, True, False]


def test_a_machine_that_nobody_sets_up_is_ended_after_45_minutes():
    stand_ins = "sleep() { clock=$((clock + 1)); }; pgrep() { false; }; exec() { echo $clock ${2##*/} $3; }"
    script = f"PATH=; {stand_ins}; . '{AGENT}/files/orphan-watch.sh' gcp"
    assert subprocess.check_output(["/bin/bash", "-c", script], text=True) == "45 end-node.sh gcp\n"


def test_a_users_own_boot_script_is_never_replaced_and_an_empty_one_is():
    own = {"UserData": "mine", "metadata": {"items": [{"key": "startup-script-url", "value": "gs://mine"}]}}
    assert boot_script.for_ec2(own) == boot_script.for_compute_engine(own) == {}
    assert boot_script.for_ec2({"UserData": ""})["UserData"].startswith("#!/bin/sh")


def test_the_agent_needs_only_the_standard_library_of_an_old_python():
    for path in [
        *AGENT.glob("*.py"),
        *(AGENT.parent / name for name in ("atomic.py", "paths.py", "quick_exit.py", "entry_point.py")),
    ]:
        ast.parse(path.read_text(), feature_version=(3, 8))
    code = f"import sys; sys.path.append('{AGENT.parents[1]}'); import node.agent.service"
    subprocess.run([sys.executable, "-ISB", "-c", code], check=True)
