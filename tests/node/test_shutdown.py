import subprocess

from rayform.node.agent.shutdown import ShutdownClock

from tests.rig.paths import REPOSITORY


def test_work_keeps_a_cluster_from_being_idle_but_not_past_its_life():
    clock = ShutdownClock(started=0, last_busy=0)
    assert clock.reason(idle=60, after=1000, busy=True, now=900) is None
    assert clock.reason(idle=60, after=1000, busy=False, now=959) is None
    assert "idle" in clock.reason(idle=60, after=1000, busy=False, now=960)
    assert "has run" in clock.reason(idle=60, after=1000, busy=True, now=1000)
    assert clock.reason(idle=None, after=None, busy=False, now=10**9) is None


def test_a_worker_powers_off_45_minutes_after_ray_last_ran():
    stand_ins = "sleep() { clock=$((clock + 1)); }; pgrep() { ((clock == 40)); }; shutdown() { echo $clock; }"
    script = REPOSITORY / "components/rayform/node/setup/orphan-watch.sh"
    assert subprocess.check_output(["/bin/bash", "-c", f"PATH=; {stand_ins}; . '{script}'"], text=True) == "85\n"
