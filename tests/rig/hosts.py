"""Test hosts: an sshd each, in namespaces of its own, on a bridge with no way out."""

import contextlib
import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

import psutil

from tests.rig.paths import DOWNLOADS, HERE

AGENT = "rayform-agent.service"
LAUNCHER = "192.0.2.1"
"""The address of the tests' own namespace, where the fake APIs listen."""


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


class Hosts:
    def __init__(self, folder):
        self.folder = folder
        self._processes = {}
        self._count = 0
        self._lock = threading.Lock()
        ip("link add name rig0 address 02:00:00:00:00:01 type bridge")
        ip(f"address add {LAUNCHER}/24 dev rig0")
        ip("link set rig0 up")
        ip("route add 10.0.0.0/8 dev rig0")
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "host_key"], check=True)

        versions = {
            python: subprocess.check_output([python / "bin/python", "-V"], text=True).split()[1]
            for python in (DOWNLOADS / "python", DOWNLOADS / "old-python")
        }
        self.python_version, self.old_python_version = versions.values()
        # These stand in for the builds that uv would download.
        machine = os.uname().machine
        self.mounts = {path: f"/opt/pythons/cpython-{each}-linux-{machine}-gnu" for path, each in versions.items()}
        self.mounts[DOWNLOADS / "docker"] = "/opt/docker"
        # The hosts share one unpacked and compiled copy of each package, which saves most of their CPU time.
        (folder / "cache").mkdir()
        (folder / "cache").chmod(0o777)
        self.mounts[folder / "cache"] = "/opt/cache rw"
        (folder / "shares").mkdir()
        self.mounts[folder / "shares"] = "/opt/shares rw"
        self.caching = {
            "UV_CACHE_DIR": "/opt/cache/uv",
            "UV_LINK_MODE": "symlink",
            "PYTHONPYCACHEPREFIX": "/opt/cache/pyc",
        }
        self.names = {}
        self.files = {f"usr/local/bin/{path.name}": path.read_text() for path in (HERE / "host_bin").iterdir()}
        self.files |= dict.fromkeys(("usr/sbin/mount.nfs", "usr/sbin/mount.nfs4"), (HERE / "mount-nfs.sh").read_text())
        self.environment = {
            "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "LANG": "C.UTF-8",
            # Closed ports, until a cloud puts its own metadata service here.
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{LAUNCHER}:9",
            "GCE_METADATA_HOST": f"{LAUNCHER}:9",
            "UV_PYTHON_INSTALL_DIR": "/opt/pythons",
            # The hosts claim dozens of CPUs and share two.
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
            "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": "200000000",
        }

    def __contains__(self, name):
        return name in self._processes

    def boot(self, name, address, public_key, allowed, public_address=None, files=None, mounts=None, on_power_off=None):
        """`allowed` holds (CIDR, TCP port or None for everything) pairs."""
        folder = self.folder / name
        (folder / "disk").mkdir(parents=True)
        environment = " ".join(f"{key}={value}" for key, value in (self.environment | self.caching).items())
        contents = {
            "home/ubuntu/.ssh/authorized_keys": public_key,
            "etc/ssh/rig_host_key": (self.folder / "host_key").read_text(),
            "etc/ssh/rig_config": f"HostKey /etc/ssh/rig_host_key\nUsePAM no\nSetEnv {environment}\n",
            "etc/environment": environment.replace(" ", "\n") + "\n",
            **self.files,
            **(files or {}),
        }
        for path, text in contents.items():
            target = folder / "files" / path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(text)
            target.chmod(0o755 if text.startswith("#!") else 0o644)
        (folder / "mounts").write_text(
            "".join(f"{source} {target}\n" for source, target in (self.mounts | (mounts or {})).items())
        )
        (folder / "hosts").write_text("".join(f"{where} {host}\n" for host, where in self.names.items()))
        (folder / "firewall.nft").write_text(_firewall(allowed))

        addresses = [f"{address}/16", *([f"{public_address}/32"] if public_address else [])]
        unshare = ["unshare", "--net", "--pid", "--mount", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc"]
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                [*unshare, "bash", HERE / "host.sh", folder, name, *addresses],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        _wait(lambda: psutil.Process(process.pid).children())
        with self._lock:
            self._count += 1
            link = f"veth{self._count}"
        mac = "02:01:" + ":".join(f"{int(part):02x}" for part in address.split("."))
        ip(f"link add name {link} type veth peer name eth0 address {mac} netns {process.pid}")
        ip(f"link set {link} master rig0 up")
        if public_address:
            ip(f"route replace {public_address} dev rig0")
        process.stdin.write(b"\n")
        process.stdin.close()
        _wait(lambda: process.poll() is not None or "Server listening" in (folder / "log").read_text())
        assert process.poll() is None, (folder / "log").read_text()
        (folder / "pid").write_text(str(psutil.Process(process.pid).children()[0].pid))
        self._processes[name] = process, link

        def watch():
            process.wait()
            if on_power_off and name in self._processes:
                on_power_off()

        threading.Thread(target=watch, daemon=True).start()

    def reboot(self, name):
        """Returns once the host has booted again. Its disk stays."""
        log = self.folder / name / "log"
        boots = log.read_text().count("Server listening on 0")
        self.run(name, "reboot")
        _wait(lambda: log.read_text().count("Server listening on 0") > boots)

    def unplug(self, name):
        """Makes the host vanish from the network, with no connection closed."""
        ip(f"link set {self._processes[name][1]} down")

    def allow(self, name, allowed):
        pid = (self.folder / name / "pid").read_text()
        subprocess.run(
            ["nsenter", "--target", pid, "--net", "nft", "-f", "-"], input=_firewall(allowed), text=True, check=True
        )

    def halt(self, name):
        if entry := self._processes.pop(name, None):
            process, link = entry
            subprocess.run(["ip", "link", "delete", link], capture_output=True)  # Gone if it has powered off.
            process.kill()
            process.wait()
            shutil.rmtree(self.folder / name)

    def enter(self, name):
        """The words that run a command on a host as root, without ssh."""
        return ["nsenter", "--target", (self.folder / name / "pid").read_text(), "--all", "--root", "--wd"]

    def run(self, name, command):
        """Returns the command's output, which is empty if the host is not running."""
        if name not in self:
            return ""
        result = subprocess.run(
            [*self.enter(name), "bash", "-c", command], env=self.environment, capture_output=True, text=True
        )
        return result.stdout

    def close(self):
        for name in list(self._processes):
            self.halt(name)
        ip("link delete rig0")
        for cgroup in sorted(Path("/sys/fs/cgroup").glob("**/rig-*/**"), reverse=True):
            with contextlib.suppress(OSError):  # in use by a rig that runs beside this one
                cgroup.rmdir()


def _firewall(allowed):
    rules = ["type filter hook input priority 0", "policy drop", "iif lo accept", "ct state established,related accept"]
    rules += [f"ip saddr {cidr} {f'tcp dport {port}' if port else ''} accept" for cidr, port in allowed]
    return "flush ruleset\ntable ip cloud {\nchain input {\n" + "".join(f"{rule};\n" for rule in rules) + "}\n}\n"


def _wait(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "a test host did not boot"
        time.sleep(0.01)


def gpu_files(count):
    """What a GPU image adds: the driver's tool, and the hook through which Docker puts it in a container."""
    listing = "".join(f"echo 'GPU {index}: Tesla T4'\n" for index in range(count))
    hook = (HERE / "nvidia-hook.sh").read_text()
    return (
        {"usr/bin/nvidia-smi": f"#!/bin/sh\n{listing}", "usr/bin/nvidia-container-runtime-hook": hook} if count else {}
    )


def wind_the_agents_clock(hosts, name, seconds):
    """Makes the node's agent believe that it was last in use so much earlier."""
    script = (
        "import json, pathlib; file = pathlib.Path('/opt/rayform/shutdown-clock.json');"
        f" clock = json.loads(file.read_text()); clock['last_used'] -= {seconds}; file.write_text(json.dumps(clock))"
    )
    hosts.run(name, f'systemctl stop {AGENT} && python3 -c "{script}" && systemctl start {AGENT}')
