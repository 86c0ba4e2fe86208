"""Finds Ray's processes on this node."""

import importlib.util
import os
import sys
from dataclasses import dataclass
from pathlib import Path

RAY_FOLDER = Path(getattr(importlib.util.find_spec("ray"), "origin", "")).parent
# Ray has a copy of psutil. Importing Ray would put it on the path too, but takes most of a second.
sys.path.insert(0, str(RAY_FOLDER / "thirdparty_files"))

import psutil as psutil  # noqa: E402

GCS_PORT = os.environ.get("RAYFORM_GCS_PORT", "6379")


@dataclass(frozen=True)
class Raylet:
    process: psutil.Process
    node_id: str
    head_address: str


def head_processes() -> list[psutil.Process]:
    """The two without which a head is dead, its GCS and its raylet. The list is empty unless both run."""
    gcs, raylet = _process("gcs_server", "--gcs_server_port="), _process("raylet/raylet", "--gcs-address=", "--head")
    return [gcs, raylet] if gcs and raylet else []


def own_raylet() -> Raylet | None:
    if not (process := _process("raylet/raylet", "--gcs-address=")):
        return None
    options = dict(word.partition("=")[::2] for word in process.cmdline())
    return Raylet(process, options["--node_id"], options["--gcs-address"].rpartition(":")[0])


def is_alive(process: psutil.Process) -> bool:
    """In a container, nothing may ever collect a process that has died."""
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def autoscaler_process() -> psutil.Process | None:
    return _process("autoscaler/v2/monitor.py", "--gcs-address=")


def _process(marker: str, port_option: str, *flags: str) -> psutil.Process | None:
    for process in psutil.process_iter(["cmdline"]):
        arguments = process.info["cmdline"] or []
        ours = any(word.startswith(port_option) and word.endswith(GCS_PORT) for word in arguments)
        if ours and set(flags) <= set(arguments) and any(marker in word for word in arguments[:4]):
            return process
    return None
