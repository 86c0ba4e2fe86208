"""Runs Ray's autoscaler program, which Ray calls the monitor, with our node providers and two corrections."""

import runpy
import sys
import time
from pathlib import Path

import ray

from .. import paths
from . import providers


def arguments() -> list[str]:
    """The command line that `ray start` would have used, without --no-monitor."""
    logs = paths.ray_logs()
    address = (logs.parents[1] / "ray_current_cluster").read_text().strip()
    return [
        str(Path(ray.__file__).parent / "autoscaler/v2/monitor.py"),
        f"--logs-dir={logs}",
        f"--gcs-address={address}",
        f"--stdout-filepath={logs / 'monitor.out'}",
        f"--stderr-filepath={logs / 'monitor.err'}",
        f"--autoscaling-config={paths.ray_config()}",
        f"--monitor-ip={address.rpartition(':')[0]}",
    ]


def run(command_line: list[str]) -> None:
    _number_reports_from_the_clock()
    _report_the_clouds_reason()
    providers.install()
    sys.argv = command_line
    runpy.run_path(command_line[0], run_name="__main__")


def _number_reports_from_the_clock() -> None:
    """Makes the reports' numbers start at the time of day, and not at zero.

    Ray drops a report that is numbered below the last one, which would be all of a restarted autoscaler's.
    """
    from ray.autoscaler.v2.instance_manager.storage import InMemoryStorage

    from_zero = InMemoryStorage.__init__

    def from_now(storage: InMemoryStorage) -> None:
        from_zero(storage)
        storage._version += int(time.time())

    InMemoryStorage.__init__ = from_now


def _report_the_clouds_reason() -> None:
    """Puts the cloud's answer into the text of a failed launch, which is all that Ray reports of it."""
    from ray.autoscaler.v2.instance_manager.node_provider import LaunchNodeError

    LaunchNodeError.__str__ = lambda error: str(error.__cause__ or error.args[0])
