"""`rayform slurm shell` and `build-image`, on a login node."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from rayform.core.errors import LaunchError
from rayform.core.plan import Contents
from rayform.core.versions import launcher_ray_version
from rayform.slurm import config
from rayform.slurm.paths import for_shell
from rayform.spec import ClusterSpec


def shell(spec: ClusterSpec, contents: Contents, command: Sequence[str]) -> int:
    """Returns the command's exit status."""
    with tempfile.NamedTemporaryFile("w", prefix="rayform-", suffix=".sh") as script:
        script.write(config.render(spec, spec.name, contents))
        script.flush()
        return _run([*_allocate(spec, "salloc", spec.name), "bash", script.name, "shell", *command])


def build_image(spec: ClusterSpec, root: Path) -> int:
    container = config.settings(spec).container
    if not container or not container.dockerfile or not container.image.endswith(".sqsh"):
        raise LaunchError("to build an image, set slurm.container.dockerfile, and an image that ends in .sqsh")
    dockerfile = root / container.dockerfile
    if not dockerfile.is_file():
        raise LaunchError(f"slurm.container.dockerfile: {dockerfile} does not exist")
    build = (files("rayform.slurm") / "scripts/build-image.sh").read_text()
    srun = _allocate(spec, "srun", f"{spec.name}-image", nodes=1) or ["srun", "--overlap", "--nodes=1", "--ntasks=1"]
    command = shlex.join([*srun, "bash", "-c", build, "build", container.engine, str(dockerfile)])
    options = [word for option in container.build_options for word in shlex.split(option)]
    arguments = [container.image, f"--build-arg=RAY_VERSION={launcher_ray_version()}", *options]
    # Through bash, which expands the paths before any node is allocated.
    return _run(["bash", "-c", " ".join(["exec", command, *map(for_shell, arguments)])])


def _allocate(spec: ClusterSpec, program: str, name: str, nodes: int | None = None) -> list[str]:
    """Returns the words that allocate the nodes, or none inside an allocation."""
    if not shutil.which("srun"):
        raise LaunchError("Slurm's commands are not on the PATH; run this on a login node")
    options = [word for words in config.allocation_options(config.settings(spec), nodes) for word in words]
    return [] if "SLURM_JOB_ID" in os.environ else [program, f"--job-name={name}", *options]


def _run(command: list[str]) -> int:
    with subprocess.Popen(command) as process:
        # The terminal sends Ctrl-C to the child too, which then releases the nodes.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: process.send_signal(signal.SIGHUP))
        return process.wait()
