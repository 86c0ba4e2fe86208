"""A real Slurm: a login host with the controller and two nodes, each a test host, with an ordinary user."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from rayform.cli.pulumi_cli import find_pulumi
from tests.rig.hosts import LAUNCHER
from tests.rig.paths import DOWNLOADS, HERE, REPOSITORY
from tests.rig.project import Project, eventually

ADDRESSES = {"login": "10.99.0.2", "n1": "10.99.0.11", "n2": "10.99.0.12"}
NODES = ("n1", "n2")

_CONFIG = f"""\
ClusterName=rig
SlurmctldHost=login({ADDRESSES["login"]})
SlurmUser=root
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run/slurm-spool
SlurmctldLogFile=/var/log/slurmctld.log
SlurmdLogFile=/var/log/slurmd.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0
DefMemPerCPU=500
ReturnToService=2
KillWait=10
GresTypes=gpu
NodeName=n1 NodeAddr={ADDRESSES["n1"]} CPUs=8 RealMemory=8000 Gres=gpu:4
NodeName=n2 NodeAddr={ADDRESSES["n2"]} CPUs=8 RealMemory=8000 Gres=gpu:4
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""
_START = """
set -e
exec 2>&1
for index in 0 1 2 3; do mknod -m 666 /dev/gpu$index c 1 3; done
mkdir -p /run/munge /run/slurm-state /run/slurm-spool /var/log/munge
chown -R root /etc/munge /var/lib/munge && chmod 400 /etc/munge/munge.key
munged --force >/dev/null 2>&1 </dev/null
"""


class Slurm:
    def __init__(self, hosts, shared):
        self.hosts, self.shared = hosts, shared
        self.home, self.bin = shared / "home", shared / "bin"
        self.path = f"{self.bin}:{sys.prefix}/bin:/usr/bin:/bin"
        for folder in (self.home, self.bin):
            folder.mkdir()
        self.key = shared / "key"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.key], check=True)
        self.give_to_the_user(shared)

        hosts.names |= ADDRESSES
        tools = [sys.base_prefix, sys.prefix, REPOSITORY, DOWNLOADS, Path(find_pulumi()).resolve().parent]
        mounts = {path: path for path in tools if not str(path).startswith("/usr")} | {shared: f"{shared} rw"}
        files = {
            "etc/slurm/slurm.conf": _CONFIG,
            "etc/slurm/cgroup.conf": "CgroupPlugin=cgroup/v1\n",  # unused, but slurmd would look for a hierarchy
            "etc/slurm/gres.conf": "Name=gpu File=/dev/gpu[0-3]\n",
            "etc/munge/munge.key": os.urandom(32).hex(),
            "home/ubuntu/.profile": f"echo Welcome; export HOME={self.home} PATH={self.path}\n",
        }
        for name, address in ADDRESSES.items():
            # As on a real cluster, the nodes can be reached from the login host only.
            allowed = [("10.99.0.0/24", None), *([(LAUNCHER, 22)] if name == "login" else [])]
            hosts.boot(name, address, self.key.with_suffix(".pub").read_text(), allowed, files=files, mounts=mounts)
            daemon = "slurmctld" if name == "login" else "slurmd"
            assert (output := hosts.run(name, f"{_START}{daemon} </dev/null >/dev/null 2>&1")) == "", output
        eventually(lambda: self.as_root("sinfo --noheader --states=idle --format=%D").strip() == "2", 30)

    def as_root(self, command, host="login"):
        return self.hosts.run(host, command)

    def give_to_the_user(self, folder):
        subprocess.run(["chown", "-hR", "1000:1000", folder], check=True)

    def through_login(self, folder):
        user = ["setpriv", "--reuid=1000", "--regid=1000", "--clear-groups"]
        return [*self.hosts.enter("login"), *user, "env", f"--chdir={folder}"]

    def start(self, *command, **options):
        """A command of the user's, on the login host."""
        environment = {"PATH": self.path, "HOME": str(self.home), "LANG": "C.UTF-8", "TERM": "dumb"}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        environment |= options.pop("environment", {})
        words = [*self.through_login(self.home), *map(str, command)]
        return subprocess.Popen(words, env=environment, text=True, **streams | options)

    def run(self, *command, **options):
        process = self.start(*command, **options)
        output, _ = process.communicate(timeout=240)
        return process.returncode, output

    def stand_in(self, name, text):
        (self.bin / name).write_text(f"#!/bin/bash\n{text}\n")
        (self.bin / name).chmod(0o755)

    def install_container_tools(self):
        """Stand-ins for podman, enroot, pyxis and the Container Engine, and the real tools for squashfs."""
        squashfs = [DOWNLOADS / "apptainer/bin" / name for name in ("mksquashfs", "unsquashfs")]
        for path in [*(HERE / "slurm_bin").iterdir(), *squashfs]:
            (self.bin / path.name).symlink_to(path)

    def project_on_login(self, name, spec):
        folder = self.shared / name
        environment = {"PATH": self.path, "USER": "ubuntu"}
        project = Project(folder, folder / "state", "dev", environment, self.through_login(folder / "project"))
        self.give_to_the_user(folder)
        return project.init(spec)

    def project_over_ssh(self, folder, spec):
        """The user's ssh config knows the login host as `cluster`."""
        options = (
            f"StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\nIdentityFile {folder / 'key'}"
        )
        (folder / "key").write_bytes(self.key.read_bytes())
        (folder / "key").chmod(0o600)
        (folder / "config").write_text(f"Host cluster\nHostName {ADDRESSES['login']}\nHost *\nUser ubuntu\n{options}\n")
        # ssh finds ~ in the password file, not in HOME.
        (folder / "ssh").write_text(f'#!/bin/sh\nexec /usr/bin/ssh -F {shlex.quote(str(folder / "config"))} "$@"\n')
        (folder / "ssh").chmod(0o755)
        return Project(folder, folder / "state", "dev", {"PATH": f"{folder}:/usr/bin:/bin"}).init(spec)

    def jobs(self):
        return self.as_root("squeue --noheader --format=%i").split()

    def leftovers(self):
        """The user's processes, Ray's files and pyxis's containers on the nodes."""
        files = "find /tmp /dev/shm -maxdepth 1 -user ubuntu '(' -name '*ray*' -o -name 'pyxis_*' ')'"
        look = f"ps --no-headers -o args -u ubuntu; {files}"
        return "".join(self.as_root(look, node) for node in NODES)

    def close(self):
        for name in ADDRESSES:
            self.hosts.halt(name)
