"""The head of a cluster in a Slurm job."""

import shlex
import subprocess

from rayform.client.head import Call, GroupSize, HeadConnection, Health
from rayform.core.errors import LaunchError
from rayform.launch.head_client import refuse_newer_protocol
from rayform.node.messages import JobStatus
from rayform.slurm.launch import Job, read_ready


class SlurmHead(HeadConnection):
    logs = '"$RAYFORM_TEMP"/session_latest/logs'
    main_log = "gcs_server.out"

    def __init__(self, job: Job) -> None:
        answers = job.call("describe")
        if not answers:
            raise LaunchError(f"no job named {job.name} is running Ray; `pulumi up` submits one or waits for it")
        self._run, self._user, ready, self.token = answers
        self._login, self._ready = job.ssh, read_ready(ready)
        self.ports = self._ready.ports

    def call(self, script: str, terminal: bool = False) -> Call:
        words = ["bash", f"{self._run}/enter.sh", "bash", "-c", script]
        if not self._login:
            return Call(words)
        command = shlex.join(["bash", "-lc", shlex.join(words)])
        return Call(["ssh", "-t" if terminal else "-T", self._login, command])

    def forwarding(self, options: list[str]) -> Call:
        jump = ["-J", self._login] if self._login else []
        return Call(["ssh", *jump, *options, f"{self._user}@{self._ready.head_node}"])

    def health(self) -> Health:
        call = self.call(shlex.join(["python3", "-B", f"{self._run}/head_duties.py"]))
        result = subprocess.run(call.words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if result.returncode:
            raise LaunchError(f"the head failed to answer: {result.stderr.strip()[-600:]}")
        answer = result.stdout.splitlines()[-1]
        refuse_newer_protocol(answer)
        seen = JobStatus.model_validate_json(answer)
        size = GroupSize(alive=len(seen.nodes), min=seen.count, max=seen.count)
        problems = [f"{size.alive} of {size.min} nodes are alive"] if size.alive < size.min else []
        return Health(problems=problems, groups={"job": size}, nodes=seen.nodes, work=seen.work)
