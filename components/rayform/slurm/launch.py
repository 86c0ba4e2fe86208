"""`python -m rayform.slurm.launch STEP`: submits, finds and cancels a stack's job, here or over ssh."""

import os
import shlex
import subprocess
from functools import partial
from importlib.resources import files
from typing import Literal, NamedTuple

from pydantic import BaseModel, TypeAdapter

from rayform.core.errors import LaunchError
from rayform.launch import engine
from rayform.launch.busy_check import wait_or_refuse
from rayform.launch.drift import DriftReport, with_any_rerun
from rayform.launch.head_client import refuse_newer_protocol
from rayform.launch.process import run_step
from rayform.launch.request import LAUNCH_VARIABLE, Stored
from rayform.launch.specs_job import HAS_BEEN_RUN, wants_rerun
from rayform.node.slurm.messages import JobReady
from rayform.slurm.paths import for_shell


class LiveJob(NamedTuple):
    id: str
    launch_id: str
    settings: str


class Job(Stored):
    """Saved in Pulumi's state. Destroy needs only the first three fields."""

    format: Literal[1] = 1
    name: str
    ssh: str | None = None
    script: str = ""
    settings: str = ""
    """A digest of the spec. The job's comment holds it, after the launch id."""
    settings_as_written: str = ""
    """The digest that format 1 gave the spec. A job that has it is up to date too."""
    software: str = ""
    """The packages and variables, for a job that is already running."""
    folder: str = ""
    storage: str | None = None
    records: str = ""
    jobs: str = ""
    """These three are folders on the cluster too."""
    ends_with_its_job: bool = False
    has_job: bool = False
    queue_timeout: int = 0
    timeout: int = 0
    when_busy: str = "refuse"
    component: str = "ray"

    def is_current(self, found: LiveJob) -> bool:
        return found.settings in (self.settings, self.settings_as_written or self.settings)

    def protect_work(self, found: LiveJob) -> None:
        wait_or_refuse(partial(self.call, "work", found.id), self.when_busy, self.timeout, pause=10)

    def call(self, function: str, *words: str) -> list[str]:
        """Runs a function of client.sh on the login node. `words` are shell text."""
        client = (files("rayform.slurm") / "scripts/client.sh").read_text()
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

    def find(self) -> LiveJob | None:
        return _job_in(self.call("find_job"))

    def finished(self) -> LiveJob | None:
        """When none is in the queue: the one that has run the spec's job, unless that is to be run again."""
        last = (
            _job_in(self.call("last_started", for_shell(self.folder))) if self.has_job and not wants_rerun() else None
        )
        return last if last and self.is_current(last) else None


def _job_in(answers: list[str]) -> LiveJob | None:
    for line in answers:
        job_id, _, comment = line.partition(" ")
        return LiveJob(job_id, *comment.partition(":")[::2])
    return None


class Started(BaseModel):
    """The output of `up`."""

    job_id: str
    head_node: str
    head_address: str
    auth_token: str
    storage_url: str | None = None


def check_drift(job: Job) -> DriftReport:
    report = _look(job)
    return with_any_rerun(report) if job.has_job else report


def _look(job: Job) -> DriftReport:
    engine.leave_note(job.component, engine.UpdateNote(when_busy=job.when_busy, timeout=job.timeout))
    try:
        found = job.find()
    except LaunchError as error:
        return DriftReport(news=f"could not see whether the job is running: {error}")
    if not found and (last := job.finished()):
        return DriftReport(launch_id=last.launch_id, news=HAS_BEEN_RUN)
    if not found:
        return DriftReport(news=f"{job.name} is not in the queue; a job is submitted")
    changed = not job.is_current(found)
    news = (
        f"job {found.id} is cancelled, and a new one waits in the queue. Its local files are lost." if changed else ""
    )
    return DriftReport(launch_id=found.launch_id, news=news, disruptive=changed)


def up(job: Job) -> Started:
    found = job.find()
    if found and job.ends_with_its_job:
        job.call("let_it_end", found.id)
        found = job.find()
    found = found or job.finished()
    # The job is the batch script's command, so only a new script can run it again.
    wants_new_script = job.has_job and not job.ends_with_its_job and wants_rerun()
    if found and (wants_new_script or not job.is_current(found)):
        job.protect_work(found)
        job.call("cancel")
        found = None
    folder = for_shell(job.folder)
    comment = f"{os.environ[LAUNCH_VARIABLE]}:{job.settings}"
    job_id = found.id if found else job.call("submit", folder, comment, shlex.quote(job.script))[0]
    text, token = job.call("wait_for", job_id, folder, str(job.queue_timeout))
    ready = read_ready(text)
    if found and not job.has_job:
        job.call("update_software", job_id, shlex.quote(job.software))
    return Started(
        job_id=job_id,
        head_node=ready.head_node,
        head_address=ready.head_address,
        auth_token=token,
        storage_url=ready.storage_url,
    )


def down(job: Job) -> None:
    if engine.is_update() and (found := job.find()):
        note = engine.read_note(job.component)
        job.model_copy(update=note.model_dump(exclude={"was_idle"}) if note else {}).protect_work(found)
    job.call("cancel")


def read_ready(text: str) -> JobReady:
    refuse_newer_protocol(text)
    return TypeAdapter(JobReady).validate_json(text)


def run(step: str, text: str) -> str | None:
    """Stacks have the names of these steps in their state."""
    job = Job.model_validate_json(text)
    if step == "down":
        down(job)
        return None
    return (check_drift(job) if step == "drift" else up(job)).model_dump_json()


if __name__ == "__main__":
    run_step(run)
