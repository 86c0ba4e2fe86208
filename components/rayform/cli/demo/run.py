"""Runs the demo in a throwaway Pulumi project, with a backend and a Pulumi home of its own."""

import contextlib
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click
import psutil
from rich.console import Console

from rayform.cli.pulumi_cli import find_pulumi
from rayform.core.names import cluster_name
from rayform.launch.head_client import HeadClient
from rayform.launch.storage import StorageRequest
from rayform.launch.sweep import sweep
from rayform.launch.workspace import Workspace
from rayform.local.config import own_storage_path
from rayform.local.fleet import LocalFleet
from rayform.local.storage import FolderStore

_HERE = Path(__file__).parent
_PROJECT = "rayform-demo"
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_demo() -> None:
    console = Console(highlight=False, markup=False, soft_wrap=True)
    stack = secrets.token_hex(3)
    cluster = cluster_name("demo", stack, _PROJECT, "ray")
    fleet = LocalFleet(cluster)
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)

    with tempfile.TemporaryDirectory(prefix="rayform-demo-") as folder:
        project = _Project(Path(folder))
        try:
            with _step(console, "pulumi up: a head, its autoscaler and one worker"):
                project.pulumi("stack", "init", stack)
                project.pulumi("up", "--yes", "--skip-preview", "--config", "rayform:spec=local.yaml")
            with _step(console, "a job that needs a second worker group"):
                head = fleet.head()
                if not head:
                    raise click.ClickException("the head stopped after it had started")
                output = HeadClient(fleet, head).run(shlex.join(["python", "-P", str(_HERE / "job.py")]), 300)
            console.print("".join(f"    {line}\n" for line in output.splitlines()), end="")
            with _step(console, "pulumi destroy"):
                project.pulumi("destroy", "--yes", "--skip-preview")
            console.print(f"Nodes left: {len(fleet.nodes())}")
        finally:
            for number in _STOP_SIGNALS:
                signal.signal(number, signal.SIG_IGN)
            _kill_children()
            sweep(fleet)
            Workspace(cluster).remove()
            FolderStore(StorageRequest(name=own_storage_path(cluster)), {}).remove_if_empty()


class _Project:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        shutil.copy(_HERE / "local.yaml", folder)
        (folder / "Pulumi.yaml").write_text(f"name: {_PROJECT}\nruntime: python\n")
        (folder / "__main__.py").write_text("from rayform.stack import run\n\nrun()\n")
        self._environment = {key: value for key, value in os.environ.items() if not key.startswith("PULUMI_")} | {
            "PULUMI_HOME": str(folder / "home"),
            "PULUMI_BACKEND_URL": folder.as_uri(),
            "PULUMI_CONFIG_PASSPHRASE": secrets.token_hex(16),
            "PULUMI_PYTHON_CMD": sys.executable,
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            # Else Pulumi fetches the plugin of every installed SDK, though the demo uses none.
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        }

    def pulumi(self, *arguments: str) -> None:
        # In a session of its own and left running on Ctrl-C, so that `_kill_children` finds its plugins too.
        process = subprocess.Popen(
            [find_pulumi(), *arguments, "--non-interactive"],
            cwd=self._folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        output, _ = process.communicate()
        if process.returncode:
            raise click.ClickException(f"pulumi {arguments[0]} failed:\n{output}")


@contextlib.contextmanager
def _step(console: Console, title: str) -> Iterator[None]:
    start = time.monotonic()
    console.print(f"==> {title}", style="bold")
    with console.status("") if console.is_terminal else contextlib.nullcontext():
        yield
    console.print(f"    done in {time.monotonic() - start:.0f} s", style="dim")


def _kill_children() -> None:
    children = psutil.Process().children(recursive=True)
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    psutil.wait_procs(children, timeout=5)
