"""A cluster in a Slurm job, as the daily commands see it."""

import shlex
import subprocess
from dataclasses import dataclass

from rayform.client.cluster import Cluster, Head, Urls
from rayform.client.connection import Call, Connection
from rayform.client.health import GroupSize, Health, ShownNode
from rayform.client.places import Place
from rayform.client.shell_place import ShellPlace
from rayform.client.unrunnable import Capacity
from rayform.core.cost import Allocation
from rayform.core.errors import LaunchError
from rayform.core.times import duration
from rayform.launch.head_client import refuse_newer_protocol
from rayform.launch.specs_job import HOW_TO_RERUN
from rayform.node.messages import JobStatus
from rayform.slurm.launch import Job, read_ready
from rayform.slurm.paths import for_shell


def _on_login_node(login: str | None, words: list[str], terminal: bool = False) -> Call:
    if not login:
        return Call(words)
    return Call(["ssh", "-t" if terminal else "-T", login, shlex.join(["bash", "-lc", shlex.join(words)])])


@dataclass
class SlurmConnection(Connection):
    name: str
    login: str | None
    user: str
    run_folder: str

    def call(self, script: str, terminal: bool = False) -> Call:
        # A job that an earlier release submitted enters its head, whatever is asked for.
        is_there = f'[ "${{SLURMD_NODENAME:-{self.name}}}" = {self.name} ]'
        check = f"{is_there} || {{ echo 'This job can enter only its head.' >&2; exit 1; }}"
        words = ["env", f"RAYFORM_NODE={self.name}", "bash", f"{self.run_folder}/enter.sh", "bash", "-c"]
        return _on_login_node(self.login, [*words, f"{check}; {script}"], terminal)

    def forwarding(self, options: list[str]) -> Call:
        return Call(["ssh", *(["-J", self.login] if self.login else []), *options, f"{self.user}@{self.name}"])

    def ssh_settings(self) -> dict[str, str]:
        return {"HostName": self.name, "User": self.user} | ({"ProxyJump": self.login} if self.login else {})


class SlurmCluster(Cluster):
    logs = '"$RAYFORM_TEMP"/session_latest/logs'
    main_log = "gcs_server.out"

    def __init__(self, job: Job) -> None:
        self._job, self.name, self.urls = job, job.name, Urls(job.storage, job.records, job.jobs)

    def _describe(self) -> tuple[Head, SlurmConnection, list[str]]:
        if not (answers := self._job.call("describe")):
            fix = HOW_TO_RERUN if self._job.has_job else "`pulumi up` submits one or waits for it."
            raise self.no_head("Slurm job that is running Ray", fix)
        run, user, text, token, *more = answers
        ready = read_ready(text)
        connection = SlurmConnection(ready.head_node, self._job.ssh, user, run)
        return Head(connection, token, ready.ports), connection, more

    def head(self) -> Head:
        return self._describe()[0]

    def worker(self, name: str) -> Connection:
        _, head, (_, *nodes) = self._describe()
        if name not in nodes:
            raise LaunchError(f"the job has no node named {name}. Its nodes are: {', '.join(nodes)}.")
        return SlurmConnection(name, head.login, head.user, head.run_folder)

    def health(self) -> Health:
        _, head, (times, *_) = self._describe()
        call = head.call(shlex.join(["python3", "-B", f"{head.run_folder}/head_duties.py"]))
        result = subprocess.run(call.words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if result.returncode:
            self.head()  # It may just have ended.
            raise LaunchError(f"the head failed to answer: {result.stderr.strip()[-600:]}")
        answer = result.stdout.splitlines()[-1]
        refuse_newer_protocol(answer)
        seen = JobStatus.model_validate_json(answer)
        size = GroupSize(alive=len(seen.nodes), min=seen.count, max=seen.count)
        problems = [f"{size.alive} of {size.min} nodes are alive"] if size.alive < size.min else []
        health = Health(problems=problems, groups={"job": size}, nodes=[ShownNode(**dict(each)) for each in seen.nodes])
        health.add_work(seen.work, seen.waiting, [Capacity.of(each, each.id, 1) for each in seen.nodes])
        health.seconds_left, used = map(_seconds, times.split())
        if used is not None:
            gpus = sum(each.resources.get("GPU", 0) for each in seen.nodes)
            health.used = Allocation(seen.count * used / 3600, gpus * used / 3600)
        if health.seconds_left is not None:
            health.notes.append(f"In {duration(health.seconds_left)} the job reaches its time limit, and ends.")
        return health

    def place(self, url: str) -> Place:
        return ShellPlace(
            "storage", lambda script: _on_login_node(self._job.ssh, ["bash", "-c", script]), for_shell(url)
        )


def _seconds(text: str) -> int | None:
    """Reads squeue's [DAYS-][HOURS:]MINUTES:SECONDS. It may also say UNLIMITED."""
    parts = text.replace("-", ":").split(":")[::-1]
    if not all(map(str.isdigit, parts)):
        return None
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
