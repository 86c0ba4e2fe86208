"""Finds Ray's processes on this node."""

import os

import ray  # noqa: F401  (puts Ray's own copy of psutil on the path)

# isort: split
import psutil as psutil

GCS_PORT = os.environ.get("RAYFORM_GCS_PORT", "6379")


def gcs_process() -> psutil.Process | None:
    return _process("gcs_server", "--gcs_server_port=")


def autoscaler_process() -> psutil.Process | None:
    return _process("autoscaler/v2/monitor.py", "--gcs-address=")


def _process(marker: str, port_option: str) -> psutil.Process | None:
    for process in psutil.process_iter(["cmdline"]):
        arguments = process.info["cmdline"] or []
        ours = any(word.startswith(port_option) and word.endswith(GCS_PORT) for word in arguments)
        if ours and any(marker in word for word in arguments[:4]):
            return process
    return None
