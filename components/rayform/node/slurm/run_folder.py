"""The job's folder, which every node sees. The nodes and the job script talk through its files."""

from __future__ import annotations

import json
import os
import socket
from pathlib import Path

from .. import atomic
from .messages import JobSettings, NodeReport

RUN = Path(__file__).parents[2]
SETTINGS = JobSettings(**json.loads((RUN / "settings.json").read_text()))
NODE = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
TEMP = Path(SETTINGS.temp_folder, f"ray-{os.environ['SLURM_JOB_ID']}-{(RUN / 'id').read_text().strip()}")
STORAGE = (RUN / "storage").read_text() if (RUN / "storage").exists() else None


class JobError(Exception):
    pass


class StopError(Exception):
    """The job is ending, through no fault of this node."""


def write(name: str, text: str) -> None:
    with atomic.draft_in(RUN) as draft:
        draft.write_text(text)
        draft.replace(RUN / name)


def names() -> set[str]:
    """Lists the folder, and raises if the job is ending.

    A listing, unlike a look at one name, gets past NFS's memory of missing files.
    """
    present = {path.name for path in RUN.iterdir()}
    if "stop" in present or any(name.startswith("failed-") for name in present):
        raise StopError
    return present


def node_report(name: str) -> NodeReport:
    return NodeReport(**json.loads((RUN / name).read_text()))
