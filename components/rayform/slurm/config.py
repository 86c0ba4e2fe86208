"""The job script, and the checks on a Slurm spec."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from importlib.resources import files

from rayform.core.plan import Contents
from rayform.node import entry_point
from rayform.node.slurm.messages import JobSettings, JobSoftware
from rayform.render.specs_job import jobs_url
from rayform.slurm import engines
from rayform.slurm.paths import for_shell
from rayform.spec import ClusterSpec, Finding, SlurmSettings

_SHARED_MODULES = (
    *("__init__.py", "atomic.py", "buckets.py", "history.py", "jobs.py", "messages.py", "monitoring.py", "paths.py"),
    *("ledger.py", "prices.py", "quick_exit.py", "ray_adapter/usage.py"),
    *("agent/__init__.py", "agent/messages.py"),
    *("ray_adapter/__init__.py", "ray_adapter/processes.py", "ray_adapter/startup.py", "ray_adapter/state.py"),
    *("software/__init__.py", "software/recipe.py", "software/records.py", "software/venvs.py"),
)
"""What a job needs of `node/`, beside `node/slurm`."""


def settings(spec: ClusterSpec) -> SlurmSettings:
    assert spec.slurm
    return spec.slurm


def check(spec: ClusterSpec) -> Iterator[Finding]:
    for name in ("pip", "requirements"):
        if getattr(spec.software, name) and not settings(spec).venv:
            yield Finding(("software", name), "needs a place to be installed", "set slurm.venv")


def allocation_options(slurm: SlurmSettings, nodes: int | None = None) -> list[list[str]]:
    """For sbatch, salloc and srun alike: the words of each option."""
    values = {
        "nodes": nodes or slurm.nodes,
        "ntasks-per-node": 1,
        "time": -(-slurm.time // 60),
        "partition": slurm.partition,
        "account": slurm.account,
        "qos": slurm.qos,
        "cpus-per-task": slurm.cpus,
        "gres": f"gpu:{slurm.gpus}" if slurm.gpus and slurm.gpus != "0" else None,
        "mem": f"{slurm.memory_gb}G" if slurm.memory_gb else None,
    }
    options = [[f"--{name}={value}"] for name, value in values.items() if value]
    return options + ([] if slurm.cpus else [["--exclusive"]]) + [shlex.split(option) for option in slurm.sbatch]


def storage_path(spec: ClusterSpec, cluster: str) -> str | None:
    """The folder for results, not yet expanded. Ours is named after the cluster, which outlives its jobs."""
    return f"{settings(spec).folder.rstrip('/')}/{cluster}.storage" if spec.storage is True else spec.storage_url


def history_paths(spec: ClusterSpec, cluster: str) -> tuple[str, str]:
    """Where a batch job says why it ended, and where it saves Ray's jobs. Neither is expanded yet."""
    records = f"{settings(spec).folder.rstrip('/')}/{cluster}.records"
    return records, str(jobs_url(spec, cluster, storage_path(spec, cluster), records))


def render(spec: ClusterSpec, cluster: str, contents: Contents, job_name: str | None = None) -> str:
    """Renders one file with all that the job needs, so that the cluster needs no rayform."""
    slurm, storage = settings(spec), storage_path(spec, cluster)
    named = [f"--job-name={job_name or cluster}"]
    records, jobs = history_paths(spec, cluster)
    directives = [named, *allocation_options(slurm), ["--output=%x-%j.log"], ["--no-requeue"]]
    step_options, wrapper = engines.step_words(slurm, storage)
    step_options += [shlex.quote(word) for option in slurm.srun for word in shlex.split(option)]
    lines = [
        "#!/bin/bash",
        "# Rendered by rayform: change the spec, not this file.",
        *(f"#SBATCH {' '.join(map(_directive_word, words))}" for words in directives),
        "# shellcheck disable=SC2016,SC2054,SC2140",
        "set -euo pipefail",
        "",
        "ID=$(od -An -N2 -tx1 /dev/urandom | tr -d ' \\n')",
        "# A shell may be one of several in the same allocation.",
        f"FOLDER={for_shell(slurm.folder)}",
        'RUN="$FOLDER/${SLURM_JOB_NAME//\\//-}-$SLURM_JOB_ID${1:+-$ID}"',
        f"RECORDS={for_shell(records)}",
        f"JOBS={for_shell(jobs)}",
        f"JOIN_SECONDS={spec.launch_timeout}",
        f"MODULES=({shlex.join(slurm.modules)})",
        f"ENGINE={slurm.container.engine if slurm.container else 'none'}",
        f"EDF_VARIABLES=({' '.join(engines.edf_variables(slurm, storage))})",
        f"STEP_OPTIONS=({' '.join(step_options)})",
        f"WRAPPER=({' '.join(wrapper)})",
        "",
        '(umask 077 && mkdir -p "$RUN"/rayform_node/{agent,ray_adapter,slurm,software})',
        'echo "$ID" >"$RUN/id"',
        *_venv_lines(slurm),
        *_storage_lines(storage),
        *(_file(name, text) for name, text in _job_files(spec, contents, storage).items()),
        (files("rayform.slurm") / "scripts/job.sh")
        .read_text()
        .split("\n", 1)[1]
        .replace("# shellcheck disable=SC2154\n", ""),
    ]
    return "\n".join(lines)


def _directive_word(word: str) -> str:
    """Quotes a word for an #SBATCH line, which ends at a # outside quotes."""
    if shlex.quote(word) == word:
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _venv_lines(slurm: SlurmSettings) -> list[str]:
    if not slurm.venv:
        return []
    return [f"VENV={for_shell(slurm.venv.path)}", 'mkdir -p "$VENV"', 'printf %s "$VENV" >"$RUN/venv"']


def _storage_lines(storage: str | None) -> list[str]:
    if not storage:
        return []
    return [
        f"STORAGE={for_shell(storage)}",
        '(umask 077 && mkdir -p "$STORAGE")',
        'printf %s "$STORAGE" >"$RUN/storage"',
    ]


def job_software(spec: ClusterSpec, contents: Contents) -> JobSoftware:
    listed = [contents.requirement_lines[path] for path in spec.software.requirements]
    lines = {
        "txt": [*spec.software.pip, *(line for each in listed for line in each["txt"])],
        "constraints": [line for each in listed for line in each["constraints"]],
    }
    return JobSoftware(spec.software.env, lines)


def _job_files(spec: ClusterSpec, contents: Contents, storage: str | None) -> dict[str, str]:
    slurm, software = settings(spec), job_software(spec, contents)
    for_nodes = JobSettings(
        env=software.env,
        setup=list(spec.software.setup),
        requirements=software.requirements,
        venv_setup=list(slurm.venv.setup) if slurm.venv else [],
        monitoring=spec.monitoring is not False,
        interface=slurm.interface,
        temp_folder=slurm.temp_folder,
        ssh=slurm.ssh,
        job=spec.job.model_dump() if spec.job else None,
    )
    job_files = {"settings.json": json.dumps(asdict(for_nodes), indent=2)}
    if slurm.container and slurm.container.engine == "cscs":
        job_files["environment.toml"] = engines.edf(slurm, storage)
    node = files("rayform.node")
    job_files |= {f"{name}.py": (node / "entry_point.py").read_text().rstrip() for name in entry_point.ON_SLURM}
    modules = [*_SHARED_MODULES, *sorted(f"slurm/{each.name}" for each in (node / "slurm").iterdir() if each.is_file())]
    job_files |= {f"rayform_node/{path}": (node / path).read_text().rstrip() for path in modules}
    return job_files


def _file(name: str, text: str) -> str:
    # No line of JSON or TOML can be this word alone.
    return f"\ncat >\"$RUN/{name}\" <<'RAYFORM_END'\n{text}\nRAYFORM_END"
