"""One life of a head under real systemd and cloud-init. Ray does not start under emulation, so a script stands in."""

import io
import shlex
import subprocess
import tarfile

import pytest

from rayform.launch.workspace import Workspace
from rayform.node.agent import boot_script
from tests.launch.fakes import SECRETS, request_of
from tests.rig.guest import BOOT_SECONDS, IMAGE, NVME_MODEL, Guest
from tests.rig.hosts import AGENT
from tests.rig.project import Terminal
from tests.specs import AWS

pytestmark = pytest.mark.boot

# An early module fails, after which `cloud-init status --wait` returns at once, and the last stage takes its time.
VENDOR_DATA = "#cloud-config\nbootcmd: [exit 1]\nruncmd: [sleep 120, touch /run/last-stage-done]\n"
# In the supervisor's place: it starts "Ray" inside the service if none runs, and reports the limit in ~/after.
PYTHON = """#!/bin/bash
[[ $* == *supervisor.py* ]] || exit 1
pgrep -x raylet >/dev/null || setsid ~/bin/raylet 9999 </dev/null >/dev/null 2>&1 &
while read -r _; do echo "{\\"started\\": 1, \\"after\\": $(<~/after)}"; done
"""


@pytest.fixture
def guest(rig_available, tmp_path):
    assert (IMAGE / "done").exists(), "run this with ./scripts/test -m boot, which builds the machine"
    guest = Guest(tmp_path, boot_script.text("aws"), VENDOR_DATA, nvme_disks=2)
    yield guest
    guest.process.kill()
    guest.process.wait()


def test_a_heads_life(guest, home):
    the_user_data_starts_the_watch(guest)
    the_set_up_waits_for_cloud_init_and_puts_the_agent_in_the_watchs_place(guest)
    systemd_restarts_the_agent_and_spares_its_ray(guest)
    after_a_reboot_the_agent_mounts_the_scratch_disks_and_starts_ray(guest)
    the_agent_warns_and_then_powers_off(guest)


def main_process(guest):
    return guest.run(f"ps -o args= -p $(systemctl show --value -p MainPID {AGENT})")


def the_user_data_starts_the_watch(guest):
    guest.until("pgrep -f '^sh .*orphan-watch'")
    assert main_process(guest).endswith("orphan-watch.sh aws")
    assert guest.run(f"systemctl is-enabled {AGENT}; systemd-analyze verify {AGENT} 2>&1") == "enabled"


def the_set_up_waits_for_cloud_init_and_puts_the_agent_in_the_watchs_place(guest):
    request = request_of(AWS, head={"machine": "i4i.large"})
    workspace, archive = Workspace(request.cluster), io.BytesIO()
    workspace.write(request, SECRETS)
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(workspace.node, ".rayform-node")
    guest.run("tar -x && sudo install -D /bin/true /opt/rayform/uv", archive.getvalue())

    (commands,) = request.config["initialization_commands"]
    commands = commands.replace("Amazon EC2 NVMe Instance Storage", NVME_MODEL)
    guest.run(f"test ! -e /run/last-stage-done && {commands} && test -e /run/last-stage-done")
    assert "node_agent.py head aws" in main_process(guest)
    assert guest.run("findmnt -no SOURCE /scratch").startswith("/dev/md")

    # A second run changes nothing, and neither does the boot script, which Compute Engine runs at every boot.
    before = guest.run(f"systemctl show -p MainPID {AGENT}")
    guest.run(f"{commands} && sudo sh", boot_script.text("aws").encode())
    assert guest.run(f"systemctl show -p MainPID {AGENT}; grep -c node_agent /opt/rayform/run-agent") == f"{before}\n1"


def systemd_restarts_the_agent_and_spares_its_ray(guest):
    guest.run(
        "mkdir bin && cat >bin/python && chmod +x bin/python && cp /bin/sleep bin/raylet && echo 0 >after &&"
        f" echo {shlex.quote('PATH=~/bin:$PATH')} >.rayform/env.sh && (setsid bin/raylet 9999 >/dev/null 2>&1 &)",
        PYTHON.encode(),
    )
    guest.until("""sudo grep '"started": 1,' /opt/rayform/shutdown-clock.json""")
    guest.run("pkill -x raylet; pkill -f '^/bin/bash .*supervisor.py'")
    ray = guest.until("pgrep -x raylet")
    assert AGENT in guest.run(f"cat /proc/{ray}/cgroup")

    agent = guest.run(f"systemctl show --value -p MainPID {AGENT}")
    guest.run(f"sudo kill -KILL {agent}")
    guest.until(f"systemctl show --value -p MainPID {AGENT} | grep -vx -e 0 -e {agent}")
    assert guest.run(f"sudo systemctl restart {AGENT}; pgrep -x raylet") == ray


def after_a_reboot_the_agent_mounts_the_scratch_disks_and_starts_ray(guest):
    guest.run("echo kept >/scratch/notes")
    guest.reboot()
    guest.until("pgrep -x raylet")
    assert guest.run("mountpoint -q /scratch && cat /scratch/notes") == "kept"


def the_agent_warns_and_then_powers_off(guest):
    terminal = Terminal()
    with subprocess.Popen(guest.ssh("-tt"), stdin=terminal.device, stdout=terminal.device):
        terminal.until(r"\$ ")
        terminal.type("echo 20 >after\n")
        terminal.until(r"rayform: in \d+ s shutdown.after has passed")
        assert guest.process.wait(BOOT_SECONDS) == 0
    assert "Power down" in guest.console.read_text(errors="replace")
