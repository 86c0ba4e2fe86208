"""`python -m rayform.slurm.launch STEP`: submits, finds and cancels a stack's job, here or over ssh."""

import json
import os
import shlex
import subprocess
import time
import uuid
from importlib.resources import files
from typing import Literal

from rayform.launch.errors import LaunchError
from rayform.launch.look import Sighting
from rayform.launch.progress import say
from rayform.launch.request import LAUNCH_VARIABLE, Stored
from rayform.launch.step import run_step
from rayform.slurm.paths import for_shell


class Job(Stored):
    """Saved in Pulumi's state. Destroy needs only the first three fields."""

    format: Literal[1] = 1
    name: str
    ssh: str | None = None
    script: str = ""
    settings: str = ""
    """A digest of the spec. The job's comment holds it, after the launch id."""
    folder: str = ""
    queue_timeout: int = 0
    timeout: int = 0
    when_busy: str = "refuse"

    def call(self, function: str, *words: str) -> list[str]:
        """Runs a function of client.sh on the login node. `words` are shell text."""
        client = (files("rayform.slurm") / "job/client.sh").read_text()
        # In braces, so that all of it is read before a command could take standard input.
        program = f"{{\n{client}\nNAME={shlex.quote(self.name)}\n{function} {' '.join(words)}\n}} </dev/null\n"
        shell = (
            ["ssh", "-oBatchMode=yes", "-oServerAliveInterval=30", self.ssh, "bash -ls"] if self.ssh else ["bash", "-s"]
        )
        # sbatch copies its environment into the job.
        environment = {key: value for key, value in os.environ.items() if not key.startswith(("PULUMI_", "RAYFORM_"))}
        result = subprocess.run(shell, input=program, stdout=subprocess.PIPE, text=True, env=environment)
        if result.returncode:
            unreachable = self.ssh and result.returncode == 255
            raise LaunchError(f"`ssh {self.ssh}` failed; check your key and ssh config" if unreachable else "see above")
        return [line.removeprefix("RAYFORM ") for line in result.stdout.splitlines() if line.startswith("RAYFORM ")]

    def find(self) -> tuple[str, str, str] | None:
        """The live job's id, launch id and settings."""
        for line in self.call("find_job"):
            job_id, _, comment = line.partition(" ")
            return job_id, *comment.partition(":")[::2]
        return None


def look(job: Job) -> str:
    new_id = uuid.uuid4().hex[:16]
    try:
        found = job.find()
    except LaunchError as error:
        return Sighting(launch_id=new_id, news=f"could not see whether the job is running: {error}").model_dump_json()
    if not found:
        return Sighting(launch_id=new_id, news=f"{job.name} is not in the queue; a job is submitted").model_dump_json()
    changed = found[2] != job.settings
    news = f"job {found[0]} is cancelled, and a new one waits in the queue" if changed else ""
    return Sighting(launch_id=found[1], news=news, disruptive=changed).model_dump_json()


def up(job: Job) -> str:
    found = job.find()
    if found and found[2] != job.settings:
        _spare_work(job, found[0])
        job.call("cancel")
        found = None
    folder = for_shell(job.folder)
    comment = f"{os.environ[LAUNCH_VARIABLE]}:{job.settings}"
    job_id = found[0] if found else job.call("submit", folder, comment, shlex.quote(job.script))[0]
    ready, token = job.call("wait_for", job_id, folder, str(job.queue_timeout))
    return json.dumps(json.loads(ready) | {"job_id": job_id, "auth_token": token})


def _spare_work(job: Job, job_id: str) -> None:
    deadline = time.monotonic() + job.timeout
    while job.when_busy != "interrupt" and (work := job.call("work", job_id)):
        listed = "".join(f"\n  {line}" for line in work[:20])
        if job.when_busy != "wait" or time.monotonic() > deadline:
            raise LaunchError(
                f"this update would kill running work:{listed}\nJob {job_id} was not touched. Try again when the"
                " work has ended, or set `when_busy` to `wait` or `interrupt`."
            )
        say(f"Waiting for this work to end:{listed}")
        time.sleep(10)


def down(job: Job) -> str:
    job.call("cancel")
    return ""


if __name__ == "__main__":
    run_step(lambda step, text: {"look": look, "up": up, "down": down}[step](Job.model_validate_json(text)))
