"""The `slurm` section."""

import re
import shlex
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rayform.spec.declarations import SLURM, OnChange
from rayform.spec.findings import Finding, InvalidValueError
from rayform.spec.software import ProjectPath
from rayform.spec.target import TargetSettings
from rayform.spec.values import Count, Many, Model, Seconds, Text, matching

_OWNED_OPTIONS = {
    *("--job-name", "-J", "--comment", "--output", "-o", "--error", "-e", "--chdir", "-D", "--array", "-a", "--wrap"),
    *("--ntasks", "-n", "--ntasks-per-node", "--nodes", "-N", "--time", "-t", "--environment", "--clusters", "-M"),
}


def _slurm_time(value: Any) -> Any:
    """Slurm's own forms: MM:SS, HH:MM:SS, D-HH, D-HH:MM and D-HH:MM:SS."""
    if isinstance(value, str) and value.isdigit():
        raise InvalidValueError(f"{value} has no unit", f"write {value}m if you mean minutes, as Slurm does")
    if not isinstance(value, str) or not re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}", value):
        return value
    days, _, clock = value.rpartition("-")
    parts = clock.split(":")
    units = "hms" if days else "hms"[-len(parts) :]
    return f"{days or 0}d" + "".join(part + unit for part, unit in zip(parts, units, strict=False))


def _without_gres(text: str) -> str:
    """People copy it from --gres."""
    return text.removeprefix("--gres=").removeprefix("gpu:")


def _option(text: str) -> str:
    if not text.startswith("-") or not text.isprintable():
        raise ValueError(f"{text!r} must be one line, such as --name=value")
    try:
        shlex.split(text)
    except ValueError:
        raise ValueError(f"{text!r} has a quote that is not closed") from None
    return text


def _not_owned(text: str) -> str:
    if (name := re.split(r"[= ]", text)[0]) in _OWNED_OPTIONS or (text[1:2] != "-" and text[:2] in _OWNED_OPTIONS):
        raise InvalidValueError(f"{name} is rayform's to set", "use the key in slurm, or remove it")
    return text


Word = Annotated[Text, matching(r"\w[\w.,:/+@-]*", "a name without spaces")]
ClusterPath = Annotated[Text, matching(r"[^\0-\x1f]+", "a path on one line")]
AbsolutePath = Annotated[ClusterPath, matching(r"(/|~/|\$\{?\w).*", "a full path; start it with /, ~/ or ${NAME}")]
Mount = Annotated[AbsolutePath, matching(r"[^,]+", "a mount: the engines split at commas")]
Option = Annotated[Text, AfterValidator(_option)]
SlurmOption = Annotated[Option, AfterValidator(_not_owned)]
Positive = Annotated[Count, Field(ge=1)]


class Container(Model):
    engine: Annotated[Literal["cscs", "pyxis", "apptainer"], OnChange.NODES, SLURM]
    """`cscs` (the Container Engine), `pyxis` or `apptainer`."""
    image: Annotated[ClusterPath, OnChange.NODES, SLURM]
    """A file on the cluster, or a name that the engine can pull."""
    mounts: Annotated[Many[Mount], OnChange.NODES, SLURM] = ()
    """`SOURCE` or `SOURCE:TARGET`. The job's folder, the temp folder and the venv's folder are always mounted."""
    workdir: Annotated[AbsolutePath | None, OnChange.NODES, SLURM] = None
    """Where commands start."""
    annotations: Annotated[dict[Text, Text], OnChange.NODES, SLURM] = {}
    """Annotations for the Container Engine, which turn on its hooks."""
    entrypoint: Annotated[bool, OnChange.NODES, SLURM] = False
    """Run the image's entry point."""
    dockerfile: Annotated[ProjectPath | None, OnChange.NODES, SLURM] = None
    """What `rayform slurm build-image` builds."""
    build_options: Annotated[Many[Option], OnChange.LIVE, SLURM] = ()
    """More options for `podman build`, such as `-v ~/a:/b`. Paths in them expand on the cluster."""


class Venv(Model):
    path: Annotated[
        AbsolutePath, matching(r"\S+", "a path without spaces, which Ray needs for its Python"), OnChange.NODES, SLURM
    ]
    """A folder that all nodes see. It is made if it is missing, and sees the container's packages."""
    setup: Annotated[Many[Text], OnChange.NODES, SLURM] = ()
    """Bash commands that run in it once, and again when they change."""

    @model_validator(mode="before")
    @classmethod
    def _a_path_stands_for_it(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) else data


class SlurmSettings(TargetSettings):
    STORAGE_FORM = (
        r"(/|~/|\$\{?\w)[^\0-\x1f,:]*",
        "a shared folder such as ${SCRATCH}/results, with no comma or colon",
    )

    nodes: Annotated[Positive, OnChange.NODES, SLURM] = 1
    """How many nodes the job has. The first is the head, and all of them run tasks."""
    time: Annotated[Seconds, BeforeValidator(_slurm_time), OnChange.NODES, SLURM] = 3600
    """The job's time limit, as `2h` or as Slurm's `02:00:00`."""
    partition: Annotated[Word | None, OnChange.NODES, SLURM] = None
    """The partition. By default Slurm chooses."""
    account: Annotated[Word | None, OnChange.NODES, SLURM] = None
    """The account to charge. By default Slurm chooses."""
    qos: Annotated[Word | None, OnChange.NODES, SLURM] = None
    """The quality of service. By default Slurm chooses."""
    cpus: Annotated[Positive | None, OnChange.NODES, SLURM] = None
    """The CPUs for each node. By default the job takes whole nodes."""
    gpus: Annotated[
        Annotated[Text, AfterValidator(_without_gres), matching(r"([\w.-]+:)?\d+", "a count, or TYPE:COUNT")] | None,
        OnChange.NODES,
        SLURM,
    ] = None
    """The GPUs for each node, as a count or `TYPE:COUNT`."""
    memory_gb: Annotated[Positive | None, OnChange.NODES, SLURM] = None
    """The memory for each node."""
    interface: Annotated[Word | None, OnChange.NODES, SLURM] = None
    """The network interface for Ray's traffic. By default, the one of the node's host name."""
    modules: Annotated[Many[Word], OnChange.NODES, SLURM] = ()
    """Environment modules to load."""
    sbatch: Annotated[Many[SlurmOption], OnChange.NODES, SLURM] = ()
    """More options for the allocation."""
    srun: Annotated[Many[SlurmOption], OnChange.NODES, SLURM] = ()
    """More options for each step."""
    container: Annotated[Container | None, OnChange.PER_KEY, SLURM] = None
    """Run Ray in a container. Without one, Ray comes from the `python3` on the job's PATH."""
    venv: Annotated[Venv | None, OnChange.NODES, SLURM] = None
    """A virtual environment, as a path or a mapping. `software.pip` and `requirements` are installed into it."""
    folder: Annotated[AbsolutePath, OnChange.NODES, SLURM] = "~/.rayform/jobs"
    """Where each job keeps its token and logs. All nodes must see it."""
    temp_folder: Annotated[
        Text, matching(r"/[\w./-]{1,14}", "a path of up to 15 characters"), OnChange.NODES, SLURM
    ] = "/tmp"
    """Ray's temp folder, on each node's own disk. Keep it short, as Ray's socket paths must fit in 107 bytes."""
    ssh: Annotated[Word | None, OnChange.CLUSTER, SLURM] = None
    """The login node, as your ssh config knows it. By default, `pulumi up` runs on it."""
    queue_timeout: Annotated[Seconds, OnChange.LIVE, SLURM] = 12 * 3600
    """How long `pulumi up` waits for the job to start."""

    def findings(self) -> Iterator[Finding]:
        if self.container and self.container.annotations and self.container.engine != "cscs":
            yield Finding(("slurm", "container", "annotations"), "is for the cscs engine only", "remove it")
