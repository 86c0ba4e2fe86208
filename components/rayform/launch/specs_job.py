"""Starts the spec's `job` once for each version of its command, files and software, and again when the user asks."""

import getpass
import os

from rayform.launch.head_client import HeadClient
from rayform.launch.process import say
from rayform.node.messages import RunRequest, SpecsJob

RERUN_VARIABLE = "RAYFORM_RERUN"
HOW_TO_RERUN = f"`{RERUN_VARIABLE}=1 pulumi up` runs the job again."
HAS_BEEN_RUN = f"The job has been run already, so nothing is started. {HOW_TO_RERUN}"


def wants_rerun() -> bool:
    """It is a variable and not a config key, as it must hold for one update only."""
    return os.environ.get(RERUN_VARIABLE, "").lower() not in ("", "0", "false", "no")


def has_been_started(key: str, last_output: str) -> bool:
    """`up` remembers it in its own output, which Pulumi hands back. A cluster that has ended cannot be asked."""
    return key in last_output and not wants_rerun()


def owner() -> str:
    try:
        return os.environ.get("GITHUB_ACTOR") or getpass.getuser()
    except (KeyError, OSError):  # A container's user need not have a name.
        return ""


def start(job: SpecsJob, head: HeadClient) -> None:
    request = RunRequest(command=job.run, retries=job.retries, owner=owner(), key=job.key, again=wants_rerun())
    answer = head.start_job(request)
    if answer.waits_for:
        say(f"{answer.name} starts when {answer.waits_for} has ended")
    elif answer.is_new:
        say(f"Started {answer.name}" + ". The cluster ends when it does." * job.ends_the_cluster)
    else:
        say(f"{answer.name} has been started already")
