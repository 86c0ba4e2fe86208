"""The node's scripts against the real apt, on one test host."""

import pytest

from tests.rig.paths import REPOSITORY
from tests.rig.project import eventually

pytestmark = [pytest.mark.faults, pytest.mark.extended]

AS_UBUNTU = "HOME=/home/ubuntu setpriv --reuid=1000 --regid=1000 --clear-groups bash /opt/node"
# As the real one, it finishes the package that it is on when it gets SIGTERM, and leaves its pid file behind.
UNATTENDED_UPGRADE = """#!/bin/bash
echo $$ >/run/unattended-upgrades.pid
trap 'stop=1' TERM
for package in first second nvidia-driver; do
    [[ -z ${stop:-} ]] || exit 1
    echo "unpacked $package" >>/run/upgraded
    sleep 2
    echo "configured $package" >>/run/upgraded
done
"""


@pytest.fixture
def host(hosts):
    """Runs a command as root, on a host that has Ubuntu's daily upgrades on."""
    files = {
        "usr/bin/unattended-upgrade": UNATTENDED_UPGRADE,
        "etc/apt/apt.conf.d/20auto-upgrades": 'APT::Periodic::Unattended-Upgrade "always";\n',
    }
    scripts = next(REPOSITORY.glob("components/rayform/**/prepare-host.sh")).parent
    hosts.boot("packages", "10.98.0.2", "", [], files=files, mounts={scripts: "/opt/node"})
    yield lambda command: hosts.run("packages", f"{{ {command}; }} 2>&1")
    hosts.halt("packages")


def test_a_repository_that_is_down_fails_only_the_packages_that_need_it(host, mirror):
    host(f"echo 'deb [trusted=yes] {mirror.url}/apt-syncing ./' >>/etc/apt/sources.list")
    assert "Mirror sync in progress" in host("apt-get update -qq; rm -r /var/lib/apt/lists/*")

    def install(package):
        return host(f"RAYFORM_GROUP=cpu {AS_UBUNTU}/apt.sh {package} && rig-tool && echo usable")

    failure = install("newer").partition("RAYFORM-FAILURE")[2]
    assert "Unable to locate package newer" in failure
    assert "Mirror sync in progress" in failure
    assert install("rig-tool").endswith("usable\n")


def test_a_uv_with_another_checksum_is_not_run(host):
    output = host(f"env -u UV_ARCHIVE_SHA256 {AS_UBUNTU}/prepare-host.sh head; ls /opt/rayform/uv")
    assert "RAYFORM-FAILURE head the download of uv" in output
    assert "No such file" in output


def test_a_running_upgrade_ends_between_packages_and_no_other_starts(host):
    daily = "/usr/lib/apt/apt.systemd.daily install"
    host(f"setsid {daily} </dev/null >/dev/null 2>&1 & true")
    eventually(lambda: host("cat /run/upgraded").startswith("unpacked"), 20)
    assert host(f"{AS_UBUNTU}/prepare-host.sh head && echo ready").endswith("ready\n")
    upgraded = host("cat /run/upgraded")
    assert upgraded.splitlines()[-1] in ("configured first", "configured second")

    assert host(f"{daily}; cat /run/upgraded") == upgraded
    assert {"apt-daily.timer", "apt-daily-upgrade.timer"} < set(host("cat /run/stopped-units").split())

    # After a reboot the pid in the file may be another program's.
    stale = "sleep 9 >/dev/null 2>&1 & echo $! >/run/unattended-upgrades.pid"
    assert host(f"{stale}; {AS_UBUNTU}/prepare-host.sh head; kill $! && echo spared") == "spared\n"
