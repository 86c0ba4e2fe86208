"""What the head does besides running Ray: it says when all nodes have joined, and what work there is."""

from __future__ import annotations

import getpass
import json
import os
import urllib.request
from dataclasses import asdict
from functools import cache

from ray.exceptions import RpcError

from ..messages import PROTOCOL, JobStatus, RayNode
from ..monitoring import Monitoring
from ..paths import USUAL_PORTS
from ..ray_adapter import state
from ..ray_adapter.usage import add_usage
from . import run_folder
from .messages import JobReady
from .run_folder import NODE, RUN, SETTINGS, STORAGE


@cache
def ray() -> state.Ray:
    return state.Ray(os.environ["RAY_ADDRESS"].split(":")[0])


def joined_nodes(timeout: int = 30) -> dict[str, RayNode]:
    return {node.labels.get("rayform/node", node.ip): node for node in ray().state(timeout).nodes}


def all_nodes(count: int) -> dict[str, RayNode] | None:
    """Returns the nodes once all have joined. If Ray has died, the caller has its exit status to show."""
    try:
        nodes = joined_nodes(timeout=3)
    except RpcError:
        return None
    run_folder.write("joined", "".join(f"{name}\n" for name in nodes))
    return nodes if len(nodes) == count else None


def dashboard_answers() -> bool:
    try:
        return bool(urllib.request.urlopen(f"{state.DASHBOARD}/api/gcs_healthz", timeout=5).status == 200)
    except OSError:
        return False


def announce(nodes: dict[str, RayNode], monitoring: Monitoring | None) -> None:
    ports, notes = monitoring.start() if monitoring else ({}, [])
    ports = {"dashboard": int(os.environ["RAYFORM_DASHBOARD_PORT"])} | ports
    forwards = " ".join(f"-L {USUAL_PORTS[name]}:127.0.0.1:{port}" for name, port in ports.items())
    user = os.environ.get("SLURM_JOB_USER") or getpass.getuser()
    login = SETTINGS.ssh or f"{user}@{os.environ.get('SLURM_SUBMIT_HOST', 'LOGIN-NODE')}"
    lines = [
        f"Ray is up on {len(nodes)} node(s), as job {os.environ['SLURM_JOB_ID']}:",
        *(
            f"  {name}  {node.ip}  alive  {node.resources.get('CPU', 0):.0f} CPUs"
            f"  {node.resources.get('GPU', 0):.0f} GPUs{'  head' * (name == NODE)}"
            for name, node in sorted(nodes.items())
        ),
        *notes,
        *([f"Results go in $RAYFORM_STORAGE, which is {STORAGE}."] if STORAGE else []),
        "From your own machine:",
        f"  ssh -N -J {login} {forwards} {user}@{NODE}",
        *(f"  {name}: http://localhost:{USUAL_PORTS[name]}" for name in ports),
        f"The token is in {RUN / 'token'}. Ray's logs are kept in {RUN / 'logs'} when the job ends.",
    ]
    run_folder.write("summary", "\n".join([*lines, ""]))
    run_folder.write("head", NODE)
    run_folder.write("step", os.environ["SLURM_STEP_ID"])
    run_folder.write("ready", json.dumps(asdict(JobReady(NODE, os.environ["RAY_ADDRESS"], ports, STORAGE))))


def answer_questions(present: set[str]) -> None:
    """Tells the launcher what is running, which it asks before an update ends the job."""
    if "is-there-work" in present:
        (RUN / "is-there-work").unlink()
        run_folder.write("work", "".join(f"{work.kind} {work.name}\n" for work in ray().running_work()))


def main() -> None:
    """Prints the job's status, for `rayform status`."""
    nodes = [
        node.model_copy(update={"instance": name, "node_type": "head" if name == NODE else "worker"})
        for name, node in sorted(joined_nodes().items())
    ]
    count = len(list(RUN.glob("node-*")))
    add_usage(nodes)
    work, waiting = ray().running_work(), ray().state().waiting
    print(JobStatus(protocol=PROTOCOL, count=count, nodes=nodes, work=work, waiting=waiting).model_dump_json())
