"""How each container engine is asked to run a step."""

import json
import posixpath

from rayform.slurm.paths import for_edf, for_shell, variables_in
from rayform.spec import SlurmSettings


def mounts(slurm: SlurmSettings, storage: str | None) -> list[str]:
    """The user's, and those that the job needs.

    The shell's step is a second container, which finds Ray's sockets through the node's temp folder.
    """
    assert slurm.container
    needed = [
        slurm.folder,
        slurm.temp_folder,
        *([posixpath.dirname(slurm.venv.path.rstrip("/"))] if slurm.venv else []),
        *([storage] if storage else []),
    ]
    own = list(slurm.container.mounts)
    for path in needed:
        if not any(f"{path}/".startswith(f"{each.rstrip('/')}/") for each in own):
            own.append(path)
    return [each if ":" in each else f"{each}:{each}" for each in own]


def step_words(slurm: SlurmSettings, storage: str | None) -> tuple[list[str], list[str]]:
    """Returns, as shell words, the options for srun and the command that wraps the step's own."""
    container = slurm.container
    if not container:
        return [], []
    if container.engine == "cscs":
        return ['"--environment=$RUN/environment.toml"'], []
    image, listed = for_shell(container.image), ",".join(map(for_shell, mounts(slurm, storage)))
    workdir = for_shell(container.workdir) if container.workdir else None
    if container.engine == "pyxis":
        options = [f"--container-image={image}", f"--container-mounts={listed}", "--no-container-mount-home"]
        # With no --container-name, as pyxis never removes a container that has one.
        options += ["--container-writable"]
        options += [f"--container-workdir={workdir}"] if workdir else []
        return [*options, "--container-entrypoint" if container.entrypoint else "--no-container-entrypoint"], []
    gpu_option = ['"$(if [[ -e /dev/kfd ]]; then echo --rocm; else echo --nv; fi)"'] if slurm.gpus else []
    wrapper = ["apptainer", "run" if container.entrypoint else "exec", *gpu_option, "--bind", listed]
    return [], [*wrapper, *(["--pwd", workdir] if workdir else []), image]


def edf(slurm: SlurmSettings, storage: str | None) -> str:
    """The Container Engine's environment definition file. JSON's strings and lists are also TOML's."""
    container = slurm.container
    assert container
    values = {
        "image": for_edf(container.image),
        "mounts": [for_edf(each) for each in mounts(slurm, storage)],
        "entrypoint": container.entrypoint,
        **({"workdir": for_edf(container.workdir)} if container.workdir else {}),
    }
    lines = [f"{key} = {_toml(value)}" for key, value in values.items()]
    if container.annotations:
        lines += ["", "[annotations]"]
        for key, value in container.annotations.items():
            lines.append(f"{'.'.join(map(_toml, key.split('.')))} = {_toml(value.replace('$', '$$'))}")
    return "\n".join(lines)


def edf_variables(slurm: SlurmSettings, storage: str | None) -> list[str]:
    """The variables that each srun needs to read the EDF."""
    container = slurm.container
    if not container or container.engine != "cscs":
        return []
    return variables_in([container.image, container.workdir or "", *mounts(slurm, storage)])


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
