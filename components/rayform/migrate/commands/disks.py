"""Local disks that the file formatted and mounted itself. rayform does that, so the mount point is bound to them."""

import re
import shlex

from rayform.core.shell import Step
from rayform.migrate.commands.node import Item, Node, Outcome
from rayform.render.node_commands import SCRATCH

LOCAL_DISK = re.compile(r"/dev/(nvme|md|xvd[b-z]|sd[b-z]|disk/by-id/\S*(local|Instance_Storage))|Instance Storage")
_TOOLS = re.compile(r"mkfs(\..*)?|mke2fs|mdadm|mount|umount|wipefs|parted|fdisk|sfdisk|[plv][vg]create|tee|echo|blkid")


def translate(step: Step, whole: str, item: Item, node: Node) -> Outcome | None:
    """`whole` is the item's text, as a script may find its disks in one step and format them in another."""
    tools = [each for each in step.commands if _TOOLS.fullmatch(each.program)]
    acts = any(each.program not in ("tee", "echo", "blkid") for each in tools) or (tools and "fstab" in step.text)
    if not acts or not (LOCAL_DISK.search(step.text) or (LOCAL_DISK.search(whole) and "$" in step.text)):
        return None
    has_local_disks = not node.machine or node.machine.scratch_gb
    if node.has_further_volumes:
        if has_local_disks:
            cause = f"this formats or mounts a disk by its name, which may be a local disk that is in use as {SCRATCH}"
            node.notes.todo(item.part, f"{cause}; make sure that it is meant for the group's other volume")
        return None
    for command in (each for each in tools if each.program == "mount" and each.words[-1] != "-a"):
        _bind(command.words[-1], item, node)
    if "fstab" in step.text and (entry := re.search(r"\S\s+(/(?!dev|etc)[\w./-]+)\s+(xfs|ext\d|auto)", step.text)):
        _bind(entry[1], item, node)
    return Outcome(f"left out: rayform formats the local disks and mounts them at {SCRATCH}")


def _bind(point: str, item: Item, node: Node) -> None:
    point = re.sub(r"^(~|\$HOME|\$\{HOME\})", f"/home/{node.user}", point).rstrip("/")
    if point == SCRATCH:
        return
    if not re.fullmatch(r"/[\w./-]+", point) or (node.in_container and point == "/tmp" and item.is_on_the_host):
        node.notes.todo(item.part, f"the local disks are now at {SCRATCH}; point your work there, in place of {point}")
        return
    folder = f"{SCRATCH}/{point.strip('/').replace('/', '-')}"
    command = f"sudo install -d -m 1777 {folder}"
    if node.in_container and not item.is_on_the_host:
        node.software.run_options.append(f"-v {folder}:{point}")
    else:
        command += f" && sudo mkdir -p {shlex.quote(point)} && sudo mount --bind {folder} {shlex.quote(point)}"
        command += f" && echo '{folder} {point} none bind,noauto' | sudo tee -a /etc/fstab"  # For a reboot.
    if command not in node.software.host_setup:
        node.software.host_setup.append(command)
        item.remarks.append(f"{point} is bound to {folder}, on the local disks")
