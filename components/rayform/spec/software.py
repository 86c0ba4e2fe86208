"""What is installed on nodes, and which files they get."""

import re
import shlex
from pathlib import PurePosixPath
from typing import Annotated, Any

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, model_validator

from rayform.spec.values import Many, Model, Text, matching

_STORED_PASSWORD = re.compile(r"://(?!git@)(?![^/@\s]*\$\{\w+\}@)[^/@\s]+@")


def refuse_stored_password(text: str) -> str:
    if _STORED_PASSWORD.search(text):
        raise ValueError("has credentials in a URL, which would be stored in clear; use software.secrets")
    return text


def parse_requirement(text: str) -> Requirement | None:
    """None for a bare URL, which names no package."""
    if re.fullmatch(r"(git\+\w+|https?)://\S+", text):
        return None
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    if not requirement or requirement.name.endswith((".whl", ".tar.gz")) or (requirement.url or "").startswith("file:"):
        raise ValueError(
            f"{text!r} is not a requirement such as tiktoken==0.12.0; for a local package, send it with files"
            " and install it in setup"
        )
    return requirement


def _requirement(text: str) -> str:
    parse_requirement(refuse_stored_password(text))
    return text


def _variable(name: str) -> str:
    if name == "HOME" or name.startswith(("RAYFORM_", "RAY_AUTH_")):
        raise ValueError("is set by rayform; choose another name")
    return name


def _literal_values(env: dict[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if re.search(rf"\$\{{?{name}\b", value):
            mend = "list only your own folders, which go before the node's" if name == "PATH" else "write it in full"
            raise ValueError(f"{name} holds ${name}, but values are not expanded; {mend}")
    return env


def _words(text: str) -> str:
    try:
        shlex.split(text)
    except ValueError:
        raise ValueError("has a quote that is not closed") from None
    return text


def _project_path(text: str) -> str:
    if text.startswith(("/", "~")) or "\\" in text:
        raise ValueError("would differ from machine to machine; write it relative to the project, with /")
    return str(PurePosixPath(text))


def _node_path(text: str) -> str:
    path = PurePosixPath(text)
    if path.parts[:1] not in (("~",), ("/",)) or len(path.parts) < 2 or ".." in path.parts:
        raise ValueError("must be a place on the node such as ~/src or /opt/app")
    if path.parts[0] == "~" and path.parts[1] in (".ray", ".rayform", ".rayform-node"):
        raise ValueError("is where the cluster keeps its own files; choose another place")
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

    pip: Many[Annotated[Text, AfterValidator(_requirement)]] = ()
    """Python requirements."""
    requirements: Many[ProjectPath] = ()
    """Requirements files in the project."""
    apt: Many[Annotated[Text, matching(r"[a-z0-9][a-z0-9+.:-]+(=[\w.+:~*-]+)?", "an apt package")]] = ()
    """Debian packages."""
    env: Annotated[dict[Variable, Text], AfterValidator(_literal_values)] = {}
    """Environment variables. Values are not expanded; `PATH` goes before the node's own."""
    setup: Many[Text] = ()
    """Bash commands that run once on each node, last, each in a shell of its own."""
    image: Image | None = None
    """A container image. A group's replaces the one in `software`."""
    run_options: Many[Annotated[Text, AfterValidator(_words)]] = ()
    """Options for `docker run`. They are not expanded."""

    def plus(self, more: "Additions") -> "Additions":
        lists = ("pip", "requirements", "apt", "setup", "run_options")
        return Additions.model_construct(
            env=self.env | more.env,
            image=more.image or self.image,
            **{key: getattr(self, key) + getattr(more, key) for key in lists},
        )


class Software(Additions):
    python: Annotated[Text, matching(r"3\.1[0-4](\.\d+)?", "a Python from 3.10 to 3.14")] | None = None
    """`3.12` or `3.12.4`. By default 3.11, or in containers the head image's."""
    index: Annotated[Text, AfterValidator(refuse_stored_password), matching(r"https?://\S+", "a URL")] | None = None
    """A private package index, searched before the public one."""
    secrets: Many[Variable] = ()
    """Variables whose values are the stack's secrets `rayform:NAME`."""


class Files(Model):
    source: ProjectPath
    """A file or folder in the project."""
    exclude: Many[Text] = ()
    """Patterns to leave out, written as in `.gitignore`."""
    gitignore: bool = True
    """Leave out what the project's `.gitignore` files name."""

    @model_validator(mode="before")
    @classmethod
    def _a_path_stands_for_its_source(cls, data: Any) -> Any:
        return {"source": data} if isinstance(data, str) else data
