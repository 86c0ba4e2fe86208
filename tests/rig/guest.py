"""A virtual machine with real systemd and cloud-init, under QEMU's software emulation. It has no way out."""

import json
import socket
import subprocess

from tests.rig.paths import DOWNLOADS
from tests.rig.project import eventually

IMAGE = DOWNLOADS / "guest"
NVME_MODEL = "QEMU NVMe Ctrl"
BOOT_SECONDS = 900


class Guest:
    def __init__(self, folder, user_data, vendor_data, nvme_disks):
        self._key, self.console = folder / "key", folder / "console"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self._key], check=True)
        (seed := folder / "seed").mkdir()
        facts = {"instance-id": "guest", "local-hostname": "guest", "public-keys": [(folder / "key.pub").read_text()]}
        for name, text in {"meta-data": json.dumps(facts), "user-data": user_data, "vendor-data": vendor_data}.items():
            (seed / name).write_text(text)
        create = ["qemu-img", "create", "-q", "-f", "qcow2"]
        subprocess.run([*create, "-F", "raw", "-b", IMAGE / "disk.img", folder / "root"], check=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        options = [
            *("-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "2G", "-display", "none"),
            *("-kernel", IMAGE / "kernel", "-initrd", IMAGE / "initrd", "-serial", f"file:{self.console}"),
            *("-append", "root=/dev/vda rw console=ttyS0 net.ifnames=0"),
            *("-drive", f"file={folder / 'root'},if=virtio"),
            *("-drive", f"file.driver=vvfat,file.dir={seed},file.label=cidata,format=raw,if=virtio,readonly=on"),
            *("-nic", f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{self._port}-:22"),
        ]
        for number in range(nvme_disks):
            subprocess.run([*create, folder / f"nvme{number}", "256M"], check=True)
            options += ["-drive", f"file={folder}/nvme{number},if=none,id=d{number}"]
            options += ["-device", f"nvme,drive=d{number},serial=d{number}"]
        self.process = subprocess.Popen(["qemu-system-x86_64", *options], stdin=subprocess.DEVNULL)

    def ssh(self, *options):
        quiet = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oLogLevel=ERROR", "-oBatchMode=yes"]
        return ["ssh", *quiet, "-oConnectTimeout=20", "-i", self._key, f"-p{self._port}", *options, "debian@127.0.0.1"]

    def run(self, command, given=b"", check=True):
        result = subprocess.run([*self.ssh(), command], input=given, capture_output=True, timeout=BOOT_SECONDS)
        assert not (check and result.returncode), f"{command}:\n{(result.stdout + result.stderr).decode()}"
        return result.stdout.decode().strip()

    def until(self, command):
        """Returns the command's output, once it has some."""

        def output():
            assert self.process.poll() is None, self.console.read_text(errors="replace")[-3000:]
            return self.run(command, check=False)

        return eventually(output, BOOT_SECONDS)

    def reboot(self):
        before = self.run("cat /proc/sys/kernel/random/boot_id")
        self.run("sudo reboot", check=False)
        self.until(f"grep -v {before} /proc/sys/kernel/random/boot_id")
