"""What is installed on nodes, and which files they get."""

import re
import shlex
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Any

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, model_validator

from rayform.spec.declarations import ALL, AUTOSCALED, CLOUDS, OnChange
from rayform.spec.findings import InvalidValueError
from rayform.spec.values import Many, Model, Text, matching

_STORED_PASSWORD = re.compile(r"://(?!git@)(?![^/@\s]*\$\{\w+\}@)[^/@\s]+@")
_READ_BY_RAYS_DAEMONS = re.compile(
    r"RAY_(?!(AIR|COLOR|DATA|DEDUP|SERVE|TRAIN|TUNE)_).*|PYTHONPATH|(CUDA|HIP|ROCR)_VISIBLE_DEVICES"
)


def read_at_rays_start(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables that a running Ray cannot take a change of."""
    return {name: value for name, value in variables.items() if _READ_BY_RAYS_DAEMONS.fullmatch(name)}


def refuse_stored_password(text: str) -> str:
    if _STORED_PASSWORD.search(text):
        raise InvalidValueError("has credentials in a URL, which would be stored in clear", "use software.secrets")
    return text


def parse_requirement(text: str) -> Requirement | None:
    """Parses a requirement. Gives None for a bare URL, which names no package."""
    if re.fullmatch(r"(git\+\w+|https?)://\S+", text):
        return None
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    if not requirement or requirement.name.endswith((".whl", ".tar.gz")) or (requirement.url or "").startswith("file:"):
        raise InvalidValueError(f"{text!r} is not a requirement such as tiktoken==0.12.0", _what_was_meant(text))
    return requirement


def _what_was_meant(text: str) -> str:
    meanings = {
        r"(^|\s)(-i|-f|--(extra-)?index-url|--find-links)\b": "an index is not a package, so set software.index, or"
        " put the option on a line of its own in a requirements file",
        r"^(-r|--requirement)|\.(txt|in)$": "list a file under requirements",
        r"^(-e |[./~])|\.(whl|tar\.gz)$|file:": "for a package of your own, use software.project",
        r"(^|\s)-": "pip's options go into a requirements file or a setup command",
        r"[\w\]*],?\s+[A-Za-z]|\w,[A-Za-z][^]]*$": "write a list, with one package in each item",
        r"\w=\d": "write == before a version",
    }
    return next((fix for pattern, fix in meanings.items() if re.search(pattern, text)), "")


def _requirement(text: str) -> str:
    requirement = parse_requirement(refuse_stored_password(text))
    if requirement and requirement.name.endswith((".txt", ".in", ".toml", ".lock")):
        fix = _what_was_meant(text) or "set software.project to its folder"
        raise InvalidValueError(f"{text!r} is a file, and not a package", fix)
    return text


def _one_package(text: str) -> str:
    if re.search(r"[\s,]", text):
        raise InvalidValueError(f"{text!r} is not one package", "write a list, with one package in each item")
    return text


def _variable(name: str) -> str:
    if name == "HOME" or name.startswith(("RAYFORM_", "RAY_AUTH_")):
        raise InvalidValueError("is set by rayform", "choose another name")
    return name


def _literal_values(env: dict[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if re.search(rf"\$\{{?{name}\b", value):
            fix = "list only your own folders, which go before the node's" if name == "PATH" else "write it in full"
            raise InvalidValueError(f"{name} holds ${name}, but values are not expanded", fix)
    return env


def _words(text: str) -> str:
    try:
        shlex.split(text)
    except ValueError:
        raise InvalidValueError("has a quote that is not closed", "close it") from None
    return text


def _project_path(text: str) -> str:
    if text.startswith(("/", "~")) or "\\" in text:
        raise InvalidValueError(
            f"{text!r} would differ from machine to machine", "write it relative to the project, with /"
        )
    return str(PurePosixPath(text))


def _node_path(text: str) -> str:
    path = PurePosixPath(text)
    if path.parts[:1] not in (("~",), ("/",)) or len(path.parts) < 2 or ".." in path.parts:
        raise ValueError(f"{text!r} is not a place on the node such as ~/src or /opt/app")
    if path.parts[0] == "~" and path.parts[1] in (".ray", ".rayform", ".rayform-node"):
        raise InvalidValueError(f"~/{path.parts[1]} is where the cluster keeps its own files", "choose another place")
    return str(path)


Variable = Annotated[Text, matching(r"[A-Za-z_]\w*", "a variable name"), AfterValidator(_variable)]
ProjectPath = Annotated[Text, AfterValidator(_project_path)]
NodePath = Annotated[Text, AfterValidator(_node_path)]
Image = Annotated[
    Text,
    matching(
        r"[a-z0-9][a-z0-9._-]*(:\d+)?(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?",
        "an image such as registry.example.com/train:1.4",
    ),
]


class Additions(Model):
    """The keys that `software` has for all nodes and a group has for its own. The two add up."""

    pip: Annotated[Many[Annotated[Text, AfterValidator(_requirement)]], OnChange.ENVIRONMENT, ALL] = ()
    """Python requirements."""
    requirements: Annotated[Many[ProjectPath], OnChange.ENVIRONMENT, ALL] = ()
    """Requirements files in the project."""
    apt: Annotated[
        Many[
            Annotated[
                Text, AfterValidator(_one_package), matching(r"[a-z0-9][a-z0-9+.:-]+(=[\w.+:~*-]+)?", "an apt package")
            ]
        ],
        OnChange.RESTART_IF_REMOVED,
        CLOUDS.elsewhere(slurm="put the packages in the image"),
    ] = ()
    """Debian packages."""
    env: Annotated[dict[Variable, Text], AfterValidator(_literal_values), OnChange.ENVIRONMENT, ALL] = {}
    """Environment variables. Values are not expanded; `PATH` goes before the node's own."""
    setup: Annotated[Many[Text], OnChange.NODES_IF_REMOVED, ALL] = ()
    """Bash commands that run once on each node, last, each in a shell of its own."""
    host_setup: Annotated[
        Many[Text], OnChange.NODES_IF_REMOVED, CLOUDS.elsewhere(local="use setup", slurm="use setup")
    ] = ()
    """Bash commands that run once on each machine, first, and outside any container."""
    image: Annotated[Image | None, OnChange.RESTART, CLOUDS.elsewhere(slurm="use slurm.container")] = None
    """A container image. A group's replaces the one in `software`."""
    run_options: Annotated[
        Many[Annotated[Text, AfterValidator(_words)]], OnChange.RESTART, CLOUDS.elsewhere(slurm="use slurm.srun")
    ] = ()
    """Options for `docker run`. They are not expanded."""

    def plus(self, more: "Additions") -> "Additions":
        lists = ("pip", "requirements", "apt", "setup", "host_setup", "run_options")
        return Additions.model_construct(
            env=self.env | more.env,
            image=more.image or self.image,
            **{key: getattr(self, key) + getattr(more, key) for key in lists},
        )


class PythonProject(Model):
    path: Annotated[ProjectPath, OnChange.ENVIRONMENT, AUTOSCALED]
    """The folder."""
    extras: Annotated[Many[Text], OnChange.ENVIRONMENT, AUTOSCALED] = ()
    """The extras to install."""
    groups: Annotated[Many[Text], OnChange.ENVIRONMENT, AUTOSCALED] = ()
    """The dependency groups to install. By default there is none, not even `dev`."""

    @model_validator(mode="before")
    @classmethod
    def _a_path_stands_for_it(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) else data


class Software(Additions):
    python: Annotated[
        Annotated[Text, matching(r"3\.1[0-4](\.\d+)?", "a Python from 3.10 to 3.14")] | None,
        OnChange.RESTART,
        CLOUDS.elsewhere(slurm="remove it, as the container or a module provides Python"),
    ] = None
    """`3.12` or `3.12.4`. By default the image's, or the project's, or 3.11."""
    ray: Annotated[
        Annotated[Text, matching(r"\d+\.\d+(\.\d+)?", "a version such as 2.55 or 2.55.1")] | None,
        OnChange.RESTART,
        AUTOSCALED.elsewhere(slurm="remove it, as the container or a module provides Ray"),
    ] = None
    """The nodes' Ray, from 2.52 up to the one that is installed with rayform. A pin or an image's tag sets it too."""
    project: Annotated[
        PythonProject | None,
        OnChange.ENVIRONMENT,
        AUTOSCALED.elsewhere(slurm="write a requirements file with `uv export --no-emit-local`"),
    ] = None
    """A folder with `pyproject.toml` and perhaps `uv.lock`, as a path or a mapping. It is installed on all nodes."""
    index: Annotated[
        Annotated[Text, AfterValidator(refuse_stored_password), matching(r"https?://\S+", "a URL")] | None,
        OnChange.ENVIRONMENT,
        AUTOSCALED.elsewhere(slurm="set PIP_EXTRA_INDEX_URL in software.env"),
    ] = None
    """A private package index, searched before the public one."""
    secrets: Annotated[
        Many[Variable], OnChange.ENVIRONMENT, AUTOSCALED.elsewhere(slurm="keep them in a file on the cluster")
    ] = ()
    """Variables whose values are the stack's secrets `rayform:NAME`."""


class Files(Model):
    source: Annotated[ProjectPath, OnChange.LIVE, AUTOSCALED]
    """A file or folder in the project."""
    exclude: Annotated[Many[Text], OnChange.LIVE, AUTOSCALED] = ()
    """Patterns to leave out, written as in `.gitignore`."""
    gitignore: Annotated[bool, OnChange.LIVE, AUTOSCALED] = True
    """Leave out what the project's `.gitignore` files name."""

    @model_validator(mode="before")
    @classmethod
    def _a_path_stands_for_its_source(cls, data: Any) -> Any:
        return {"source": data} if isinstance(data, str) else data
