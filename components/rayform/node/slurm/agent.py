"""Runs on each node of the job, inside the container. `node` runs Ray; `enter` runs a command beside it."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import platform
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import TypeVar

from ..monitoring import Monitoring
from ..ray_adapter import startup
from ..software import records, venvs
from . import environments, layered_venv, node_facts, run_folder
from .messages import NodeReport
from .run_folder import NODE, RUN, SETTINGS, STORAGE, TEMP, JobError, StopError

T = TypeVar("T")

_OLDEST_RAY = (2, 61)
_WORKER_RESTARTS = 3
_PORTS = (
    "RAYFORM_GCS_PORT",
    "RAYFORM_DASHBOARD_PORT",
    "RAYFORM_CLIENT_PORT",
    "AUTOSCALER_METRIC_PORT",
    "DASHBOARD_METRIC_PORT",
)
_PR_SET_CHILD_SUBREAPER = 36


def prepare_environment() -> None:
    environment = node_facts.with_one_gpu_variable(
        node_facts.without_torch_ranks(os.environ), node_facts.has_amd_gpus()
    )
    os.environ.clear()
    os.environ |= {name: value for name, value in environment.items() if name not in ("RAY_AUTH_TOKEN", "RAY_ADDRESS")}
    os.environ |= {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(RUN / "token"),
        "RAYFORM_TEMP": str(TEMP),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",
    }
    if STORAGE:
        os.environ["RAYFORM_STORAGE"] = STORAGE


def enter_first_environment() -> None:
    for name, value in SETTINGS.env.items():
        os.environ[name] = f"{value}:{os.environ['PATH']}" if name == "PATH" else value
    layered_venv.activate()


def join_environment() -> None:
    """Points this process at the head, once every node has said where it is."""
    nodes = [run_folder.node_report(path.name) for path in RUN.glob("node-*")]
    head = run_folder.node_report("node-0")
    os.environ |= node_facts.past_proxies(os.environ, [each for node in nodes for each in (node.name, node.ip)])
    os.environ |= head.ports | {"RAY_ADDRESS": f"{head.ip}:{head.ports['RAYFORM_GCS_PORT']}"}


class Agent:
    def __init__(self) -> None:
        self.is_head, self.count = node_facts.rank() == 0, int(os.environ["SLURM_JOB_NUM_NODES"])
        self.ray: subprocess.Popen[bytes] | None = None
        self.log = RUN / f"ray-start-{NODE}.log"

    def until(self, condition: Callable[[set[str]], T | None], pause: float = 0.2) -> T:
        while not (result := condition(run_folder.names())):
            if self.ray and self.ray.poll() is not None:
                tail = self.log.read_text(errors="replace")[-900:]
                raise JobError(f"`ray start` exited with {self.ray.returncode}: {tail}")
            time.sleep(pause)
        return result

    def run(self) -> None:
        facts = self.introduce()
        self.until(lambda present: sum(name.startswith("node-") for name in present) == self.count)
        head = run_folder.node_report("node-0")
        for kind, own, heads in [("Ray", facts.ray, head.ray), ("Python", facts.python, head.python)]:
            if own != heads:
                raise JobError(f"it has {kind} {own}, but the head has {heads}")
        join_environment()
        TEMP.mkdir(mode=0o700)
        options = [
            f"--node-ip-address={facts.ip}",
            *node_facts.resource_options(os.environ),
            f"--labels=rayform/node={NODE}",
            # Any free port, so that jobs can share a node.
            *(f"--{name}-port=0" for name in ("dashboard-agent-listen", "min-worker", "max-worker")),
        ]
        (self.run_head if self.is_head else self.run_worker)(options)

    def introduce(self) -> NodeReport:
        try:
            import ray
        except ImportError:
            raise JobError(f"{sys.executable} has no Ray; install ray[default] there") from None
        import psutil

        if tuple(map(int, ray.__version__.split(".")[:2])) < _OLDEST_RAY:
            raise JobError(
                f"it has Ray {ray.__version__}, but rayform needs {_OLDEST_RAY[0]}.{_OLDEST_RAY[1]} or newer"
            )
        layered_venv.run_commands(SETTINGS.setup, RUN / f"setup-{NODE}.log")
        addresses = {
            name: [each.address for each in own if each.family == socket.AF_INET]
            for name, own in psutil.net_if_addrs().items()
        }
        facts = NodeReport(
            name=NODE,
            ip=node_facts.address(SETTINGS.interface, addresses),
            ray=ray.__version__,
            python=platform.python_version(),
            ports={name: str(node_facts.reserve_port()) for name in _PORTS if self.is_head},
        )
        run_folder.write(f"node-{node_facts.rank()}", json.dumps(asdict(facts)))
        return facts

    def start_ray(self, options: list[str]) -> None:
        # Through this Python, so that Ray's workers use it too.
        python, variables = sys.executable, dict(os.environ)
        if layered_venv.path():
            venvs.create_for_ray(environments.RAYS_VENV, python, environments.FOLDER)
            python = str(environments.RAYS_VENV / "bin/python")
            variables |= records.Record.read(environments.FOLDER, "1").variables | {startup.DAEMON: "1"}
        command = [python, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats", *options]
        with self.log.open("ab") as log:
            self.ray = subprocess.Popen([*command, "--log-color=false"], stdout=log, stderr=log, env=variables)

    def wait_for_gcs(self) -> None:
        host, port = os.environ["RAY_ADDRESS"].split(":")

        def answers(_: set[str]) -> bool:
            with socket.socket() as probe:
                probe.settimeout(2)
                return probe.connect_ex((host, int(port))) == 0

        self.until(answers)

    def run_head(self, options: list[str]) -> None:
        from . import head

        monitoring = None
        if SETTINGS.monitoring:
            ports = node_facts.reserve_port(), node_facts.reserve_port()
            monitoring = Monitoring(TEMP, TEMP / "monitoring", RUN / "token", *ports, is_shared_node=True)
            os.environ |= monitoring.ray_environment()
        flags = {"port": "GCS", "dashboard-port": "DASHBOARD", "ray-client-server-port": "CLIENT"}
        own = [f"--{flag}={os.environ[f'RAYFORM_{name}_PORT']}" for flag, name in flags.items()]
        self.start_ray(["--head", *own, "--dashboard-host=127.0.0.1", f"--temp-dir={TEMP}", *options])
        self.wait_for_gcs()
        # Before that, a call to the GCS can hang while it waits for the head's own raylet.
        self.until(lambda _: head.dashboard_answers())
        head.announce(self.until(lambda _: head.all_nodes(self.count)), monitoring)
        if not (RUN / "records").exists():  # This is `rayform slurm shell`.
            self.until(head.answer_questions, pause=1)
        from .history import BatchHistory

        with contextlib.closing(BatchHistory(head.ray())) as history:

            def step(present: set[str]) -> None:
                head.answer_questions(present)
                history.step()

            self.until(step, pause=1)

    def run_worker(self, options: list[str]) -> None:
        self.wait_for_gcs()
        for restarts_left in range(_WORKER_RESTARTS, -1, -1):
            self.start_ray([f"--address={os.environ['RAY_ADDRESS']}", *options])
            try:
                self.until(lambda _: False, pause=1)
            except JobError:
                # One lost raylet need not end a job that has been running for hours.
                if "ready" not in run_folder.names() or not restarts_left:
                    raise


def clean_up() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if psutil := sys.modules.get("psutil"):
        while children := psutil.Process().children(recursive=True):
            for child in children:
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
            psutil.wait_procs(children, timeout=1)
    try:
        for logs in TEMP.glob("session_2*/logs"):
            shutil.copytree(logs, RUN / "logs" / NODE, symlinks=True, dirs_exist_ok=True)
    finally:
        shutil.rmtree(TEMP, ignore_errors=True)


def _stop(*_: object) -> None:
    raise StopError


def node(in_venv: bool) -> None:
    signal.signal(signal.SIGTERM, _stop)
    # Where Slurm tracks by parent, it loses a process whose parent has died. Such a one now comes to us.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    try:
        if not in_venv:
            prepare_environment()
            machine = dict(os.environ)
            enter_first_environment()
        if (folder := layered_venv.path()) and not in_venv:
            if node_facts.rank() == 0:
                layered_venv.build(folder)
                environments.add_first(folder, machine)
                run_folder.write("venv-ready", "")
            Agent().until(lambda present: "venv-ready" in present)
            os.execv(folder / "bin/python", [str(folder / "bin/python"), "-B", str(RUN / "agent.py"), "node-in-venv"])
        Agent().run()
    except StopError:
        pass
    except Exception as error:
        run_folder.write(f"failed-{NODE}", f"{NODE}: {error}\n")
        raise
    finally:
        clean_up()


def enter(command: list[str]) -> None:
    prepare_environment()
    if record := environments.current():
        startup.enter(record, os.environ)
    else:
        enter_first_environment()
    join_environment()
    command = command or ["bash"]
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


def main() -> None:
    if sys.argv[1] == "enter":
        enter(sys.argv[2:])
    else:
        node(in_venv=sys.argv[1] == "node-in-venv")
