"""scratch.sh against stand-in disk tools. The PATH holds none of this machine's, so it cannot reach a real disk."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.rig.paths import REPOSITORY

LOCAL, EBS = "Amazon EC2 NVMe Instance Storage", "Amazon Elastic Block Store"
ROOT_DISK = {"/dev/nvme0n1": {"model": EBS, "children": ["part ext4 /"]}, "/dev/nvme9n1": {"model": EBS}}

TOOL = """
import json, os, sys
name, *arguments = os.path.basename(sys.argv[0]), *sys.argv[1:]
state = json.load(open(os.environ["DISKS"]))
disks, devices, status = state["disks"], [a for a in arguments if a.startswith("/dev/")], 0
if name == "sudo":
    os.execvp(arguments[1], arguments[1:])
elif name == "lsblk" and "--nodeps" in arguments:
    print("\\n".join(f"{path} {disk['model']:<40}" for path, disk in disks.items()))
elif name == "lsblk":
    status = any(device not in disks for device in devices)
    for disk in [] if status else [disks[device] for device in devices]:
        for row in [f"{disk.get('type', 'disk')} {disk.get('fs', '')} {disk.get('at', '')}", *disk.get("children", [])]:
            print(row.split(" ")[2] if arguments[2] == "MOUNTPOINT" else row)
elif name == "wipefs":
    print(disks[devices[0]].get("signature", ""), end="")
elif name == "blkid":
    status = not any(disk.get("ours") for disk in disks.values())
elif name == "mountpoint":
    status = not state["mounted"]
elif name == "systemctl":
    status = not state["dlami"]
elif name == "sleep":
    for disk in disks.values():
        disk["children"] = ["lvm ext4 /opt/dlami/nvme"] if "Instance" in disk["model"] else []
elif name in ("mdadm", "mkfs.ext4", "mount"):
    state["did"].append(" ".join([name, *(a for a in arguments if a.startswith(("/dev/", "/opt", "/fast", "LABEL")))]))
    state["mounted"] |= name == "mount"
    if name == "mkfs.ext4":
        disks[devices[0]] |= {"fs": "ext4", "ours": True}
    if name == "mdadm":
        disks[devices[0]] = {"model": "", "type": "raid0"}
        for device in devices[1:]:
            disks[device]["fs"] = "linux_raid_member"
json.dump(state, open(os.environ["DISKS"], "w"))
sys.exit(int(status))
"""


@pytest.fixture
def machine(tmp_path):
    tools, state = tmp_path / "bin", tmp_path / "disks.json"
    tools.mkdir()
    disk_tools = ("lsblk", "wipefs", "blkid", "mountpoint", "mdadm", "mkfs.ext4", "mount")
    for name in (*disk_tools, "sudo", "systemctl", "sleep", "mkdir", "chmod", "install"):
        (tools / name).write_text(f"#!{sys.executable} -S\n{TOOL}")
        (tools / name).chmod(0o755)
    for name in ("dirname", "findmnt", "sed", "tail", "tee", "tr"):
        (tools / name).symlink_to(shutil.which(name))
    (tmp_path / ".rayform").mkdir()
    (tmp_path / "fstab").touch()

    def run(*local, model=LOCAL, others=None, **changes):
        """With no disks given, runs again on the same machine. Returns what was done, and the output."""
        if not state.exists():
            disks = {f"/dev/nvme{n}n1": {"model": LOCAL} | disk for n, disk in enumerate(local, start=1)}
            state.write_text(
                json.dumps({"disks": ROOT_DISK | disks | (others or {}), "mounted": False, "dlami": False})
            )
        state.write_text(json.dumps(json.loads(state.read_text()) | {"did": []} | changes))
        script = REPOSITORY / "components/rayform/node/setup/scratch.sh"
        environment = {"PATH": str(tools), "HOME": str(tmp_path), "DISKS": str(state), "RAYFORM_GROUP": "g"}
        environment["LIBMOUNT_FSTAB"] = str(tmp_path / "fstab")
        result = subprocess.run(
            [shutil.which("bash"), script, "/scratch", model], env=environment, capture_output=True, text=True
        )
        assert (result.returncode != 0) == ("RAYFORM-FAILURE" in result.stdout), result.stderr
        return json.loads(state.read_text())["did"], result.stdout

    return run


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the script is for Linux and its bash")
MOUNT = "mount LABEL=rayform-scratch"


def test_with_no_local_disk_nothing_is_touched_not_even_a_blank_ebs_volume(machine):
    assert machine()[0] == []


def test_one_disk_is_formatted_and_mounted(machine):
    assert machine({})[0] == ["mkfs.ext4 /dev/nvme1n1", MOUNT]


def test_several_disks_are_striped_once(machine):
    assert machine({}, {})[0] == ["mdadm /dev/md/rayform /dev/nvme1n1 /dev/nvme2n1", "mkfs.ext4 /dev/md/rayform", MOUNT]
    assert machine()[0] == []
    assert machine(mounted=False)[0] == [MOUNT]  # after a reboot


def test_folders_that_fstab_binds_elsewhere_are_bound_once_the_disks_are_there(machine, tmp_path):
    entries = [
        r"/scratch/my\040data /fast\040data none bind,noauto",
        "/srv/other /fast-too none bind,noauto",
        "/scratch/swapfile none swap noauto",
    ]
    (tmp_path / "fstab").write_text("\n".join(entries))
    assert machine({"fs": "ext4", "ours": True})[0] == [MOUNT, "mount /fast data"]


def test_an_array_from_a_run_that_was_cut_short_is_finished(machine):
    array = {"/dev/md/rayform": {"model": "", "type": "raid0"}}
    assert machine({"fs": "linux_raid_member"}, others=array)[0] == ["mkfs.ext4 /dev/md/rayform", MOUNT]


def test_a_mount_that_exists_is_reused(machine):
    assert machine({"fs": "xfs", "at": "/opt/own"}, {})[0] == ["mount /opt/own/rayform"]


def test_the_deep_learning_amis_mount_is_waited_for(machine):
    assert machine({}, dlami=True)[0] == ["mount /opt/dlami/nvme/rayform"]


@pytest.mark.parametrize("disk", [{"fs": "xfs"}, {"children": ["part  "]}, {"signature": "gpt"}])
def test_a_disk_that_holds_anything_is_never_formatted(machine, disk):
    did, output = machine(disk)
    assert did == []
    assert "will not format" in output


def test_only_the_blank_disk_of_two_is_used(machine):
    assert machine({"fs": "xfs"}, {})[0] == ["mkfs.ext4 /dev/nvme2n1", MOUNT]
