"""The file's own Python environments. The cluster has one, so all that went into them goes there."""

import posixpath
import re

from rayform.core.command_rules import rays_version
from rayform.core.shell import Command
from rayform.migrate.commands import packages
from rayform.migrate.commands.node import Item, Node, Outcome
from rayform.migrate.versions import HINTED, IMPLIED, STATED

ONE_ENVIRONMENT = "left out: every command and Ray itself run in the cluster's one environment"
_CONDA = r"(conda|mamba|micromamba)"
_BASE = "base"
_A_BASE = re.compile(r"\.?(ana|mini|micro)?(conda|forge|mamba|mambaforge)\d?|\.pyenv|shims|condabin", re.IGNORECASE)
_LOOKS_LIKE_ONE = re.compile(
    r"conda|forge|mamba|/envs/|env\d*/bin|pyenv|/opt/(pytorch|tensorflow|python)", re.IGNORECASE
)
_INSTALLER = re.compile(
    r"(ana|mini)conda|(mini|mamba)forge|micro\.mamba|astral\.sh/uv|pyenv\.run|get-pip\.py", re.IGNORECASE
)
_ANACONDAS_PYTHON = {"2019": "3.7", "2020": "3.8", "2021": "3.9", "2022": "3.9", "2023.03": "3.10", "2023": "3.11"} | {
    "2024.02": "3.11",
    "2024": "3.12",
    "2025": "3.13",
}
_HOUSEKEEPING = re.compile(
    rf"{_CONDA} (init|config|clean|update|upgrade|deactivate|tos|shell|info|list|env (list|remove))\b|deactivate$"
    rf"|eval .*({_CONDA}|pyenv)|(source|\.) \S*(conda\.sh|mamba\.sh|bashrc|bash_profile|/\.profile|\.local/bin/env)$"
    r"|(chown|chmod) .* /opt/conda|python[\d.]* -m ensurepip|update-alternatives .*python|ln .*/bin/(python|pip)"
    r"|add-apt-repository .*deadsnakes|(pyenv|uv python) (update|rehash|update-shell)"
)
_CONDA_OPTIONS = ("-n", "--name", "-p", "--prefix", "-c", "--channel", "--file", "-f", "--solver")
_ON_PYPI = {"pytorch": "torch", "py-xgboost": "xgboost", "opencv": "opencv-python", "matplotlib-base": "matplotlib"} | {
    name: name
    for name in re.findall(
        r"\S+",
        "boto3 cython dask datasets duckdb fsspec gcsfs gymnasium h5py ipykernel ipython jupyter jupyterlab lightgbm"
        " matplotlib modin numba numpy pandas pillow polars psutil pyarrow pyyaml requests s3fs scikit-image"
        " scikit-learn scipy seaborn tensorboard tensorflow torchaudio torchvision tqdm transformers xarray xgboost",
    )
}


def name_of(place: str) -> str:
    """Takes a conda environment's name, or any environment's folder with or without /bin."""
    name = posixpath.basename(re.sub(r"/bin(/(activate)?)?$", "", place.rstrip("/")))
    return _BASE if not name or _A_BASE.fullmatch(name) else name


def holds_python(folder: str, node: Node) -> bool:
    """For an entry of PATH."""
    return bool(_LOOKS_LIKE_ONE.search(folder)) or ("/bin" in folder and name_of(folder) in node.made_environments)


def named_in(text: str, node: Node) -> str | None:
    """The first Python environment whose folder the text names."""
    return next((folder for folder in re.findall(r"[\w~$.{}/-]+/bin(?=/)", text) if holds_python(folder, node)), None)


def note_use(place: str, item: Item, node: Node, is_sure: bool = True) -> None:
    """One that the file did not make came with the image, and so did its packages."""
    name = name_of(place)
    if name == _BASE or not {name, "*"}.isdisjoint(node.made_environments) or not is_sure:
        return
    if version := re.search(r"(?:py|python|_p)(3\.?\d\d?)$", name):
        node.versions.python(version[1], item.part, HINTED)
    node.notes.todo(
        item.part,
        f"the Python environment {name} came with the image, and Ray now runs in one of its own; list the packages that"
        " you need from it under software.pip, and set software.python and software.ray",
    )


def translate(command: Command, item: Item, node: Node, may_lift: bool) -> Outcome | None:
    line = command.line
    if _is_installer(command, item, node) or _HOUSEKEEPING.match(line):
        return Outcome(ONE_ENVIRONMENT)
    if used := re.match(
        rf"(?:{_CONDA}|source|pyenv) activate ?(?P<a>\S*)|(?:source|\.) (?P<b>\S*/activate) ?(?P<c>\S*)", line
    ):
        note_use(used["a"] or used["c"] or used["b"] or "", item, node, is_sure=not item.is_guarded)
        return Outcome(ONE_ENVIRONMENT)
    if re.match(r"(python[\d.]* -m (venv|virtualenv)|virtualenv|uv venv|uv python (install|pin)|pyenv \w+)\b", line):
        return _make_venv(command, item, node)
    if re.match(rf"{_CONDA} (env )?(create|install|update)\b", line):
        return _conda(command, item, node, may_lift)
    return None


def as_the_clusters_own(command: Command, item: Item, node: Node) -> Command:
    """Takes away what chose an environment for the command: `conda run`, `uv run`, a path or a version."""
    if runner := re.match(
        rf"({_CONDA} run(( -n| --name| -p| --prefix)[ =]\S+| --\S+)*|(uv|poetry) run( --\S+)*) ", command.line
    ):
        if named := re.search(r" (?:-n|--name|-p|--prefix)[ =](\S+)", runner[0]):
            note_use(named[1], item, node)
        command = command.without(len(runner[0].split()))
    if not command.words:
        return command
    folder, is_python = (
        posixpath.dirname(command.words[0]),
        re.fullmatch(r"(python|pip)([\d.]*)|ray|uv", command.program),
    )
    if is_python and "." in (is_python[2] or ""):
        node.versions.python(is_python[2], item.part, IMPLIED)
    if not (is_python or holds_python(folder, node)) or re.fullmatch(_CONDA, command.program):
        return command
    if folder.endswith("/bin") and not re.fullmatch(r"/usr(/local)?/bin|/bin|\S*/\.(local|cargo)/bin", folder):
        note_use(folder, item, node)
    program = is_python[1] if is_python and is_python[1] and "." in is_python[2] else command.program
    return command.called(program)


def _is_installer(command: Command, item: Item, node: Node) -> bool:
    files = {posixpath.basename(word) for word in (*command.words, command.writes_to)}
    is_named = bool(_INSTALLER.search(" ".join(command.words)))
    if command.program in ("wget", "curl") and is_named:
        node.downloaded_installers |= {name for name in files if name.endswith((".sh", ".py"))}
        if version := re.search(r"-py(3\d\d?)_", command.line):
            node.versions.python(version[1], item.part, IMPLIED)
        elif dated := re.search(r"Anaconda3-((\d{4})\.\d\d)", command.line):
            python = _ANACONDAS_PYTHON.get(dated[1]) or _ANACONDAS_PYTHON.get(dated[2], "")
            node.versions.python(python, item.part, IMPLIED)
        item.pipes_an_installer = True
        node.made_environments |= {_BASE} if re.search("conda|forge|mamba", command.line, re.IGNORECASE) else set()
        return True
    runs_a_file = re.fullmatch(r"bash|sh|rm|chmod|python[\d.]*|.*\.sh", command.program)
    if runs_a_file and files & node.downloaded_installers:
        node.made_environments |= set(map(name_of, re.findall(r" -p (\S+)", command.line)))
        return True
    is_fed = item.pipes_an_installer and re.fullmatch(r"(bash|sh|python[\d.]*)( -\S*)*|tar .*micromamba", command.line)
    return bool(
        is_fed
        or (command.program in ("mkdir", "rm") and is_named)
        or re.match(r"(ba)?sh -c .*curl.*conda", command.line)
    )


def _make_venv(command: Command, item: Item, node: Node) -> Outcome:
    for version in re.findall(r"(?:python|[ =])(3\.\d+)", " ".join(("", *command.words))):
        node.versions.python(version, item.part, STATED)
    named = [word for word in command.words[1:] if not word.startswith("-")]
    node.made_environments |= {".venv", *map(name_of, named)}
    return Outcome(ONE_ENVIRONMENT)


def _conda(command: Command, item: Item, node: Node, may_lift: bool) -> Outcome:
    words, wanted, unknown = iter(command.words[3 if command.words[1] == "env" else 2 :]), [], []
    is_from_a_file = command.words[1] == "env"
    for word in words:
        option, _, value = word.partition("=")
        if option in _CONDA_OPTIONS:
            value = value or next(words, "")
            is_from_a_file |= option in ("-f", "--file")
            if option in _CONDA_OPTIONS[:4] and "create" in command.words[:3]:
                node.made_environments.add(name_of(value))
            elif option in _CONDA_OPTIONS[:4]:
                note_use(value, item, node)
        elif not word.startswith("-"):
            name, version = re.split(r"(?=[=<>!~ ]|$)", word.rpartition("::")[2], maxsplit=1)
            version = re.sub(r"^=([\d.]*\d)(\.?\*)?(=.*)?$", lambda found: f"=={found[1]}.*", version.strip())
            if name == "python":
                node.versions.python(version.lstrip("=>~"), item.part, STATED)
            elif re.fullmatch(r"ray(-\w+)?", name):
                extras = f"[{name[4:]}]" if name[4:] not in ("", "core", "default") else ""
                packages.take_ray(f"ray{extras}{version}", rays_version(f"ray{version}") or "", item, node)
            elif name in _ON_PYPI and may_lift:
                wanted.append(_ON_PYPI[name] + version)
            elif name not in ("pip", "setuptools", "wheel", "conda", "mamba"):
                unknown.append(name)
    node.software.pip |= {packages.name_of(each): each for each in wanted}
    if is_from_a_file:
        node.made_environments.add("*")
        node.notes.todo(
            item.part,
            "nodes have no conda, so convert its environment file: make the environment, run `python -m pip list"
            " --format=freeze > requirements.txt` in it, and set software.requirements and software.python",
        )
    if unknown:
        node.notes.todo(item.part, f"nodes have no conda; put what stands for {', '.join(unknown)} under pip or apt")
    return Outcome("became pip" if wanted else ONE_ENVIRONMENT)
