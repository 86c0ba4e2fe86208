"""What can be wrong with a set-up command. The rules hold for a spec and for a Ray cluster file alike."""

import re
from collections.abc import Collection

from rayform.core.shell import Command, steps_of, unset_variables

_IN_EVERY_SHELL = re.compile(
    r"HOME|USER|LOGNAME|PATH|PWD|OLDPWD|SHELL|HOSTNAME|HOSTTYPE|OSTYPE|E?UID|PPID|RANDOM|SECONDS|LINENO|IFS|LANG|TERM"
    r"|BASH\w*|TMPDIR|LD_LIBRARY_PATH|PYTHONPATH|CONDA_\w+|VIRTUAL_ENV|RAY_HEAD_IP|RAYFORM_\w+|_"
)


def lasts_one_shell(command: Command) -> bool:
    if re.match(r"(conda|mamba|micromamba|source) activate\b", command.line):
        return True
    is_activation = command.program in ("source", ".") and command.words[-1].endswith(
        ("activate", "bashrc", "conda.sh")
    )
    return (
        is_activation or not command.words or command.program in ("export", "cd", "pushd", "ulimit", "umask", "alias")
    )


def lost_at_once(text: str) -> str | None:
    """Says why, if the command's last step changes nothing but its own shell."""
    steps = steps_of(text) or []
    if not steps or not steps[-1].is_simple or not lasts_one_shell(last := steps[-1].commands[0]):
        return None
    # After other work, a `cd ..` only tidies up, and an export beside one for .bashrc is kept there.
    if not all(step.is_simple and lasts_one_shell(step.commands[0]) for step in steps):
        is_tidying = last.program != "export" and (last.program != "cd" or last.words[-1] in ("cd", "-", "~"))
        if is_tidying or "bashrc" in text or last.words[-1].startswith(".."):
            return None
    return f"each item runs in its own shell, so this `{last.program or last.assignments[0].partition('=')[0]}` is lost"


def never_set(text: str, known: Collection[str]) -> list[str]:
    return sorted(name for name in unset_variables(text) if name not in known and not _IN_EVERY_SHELL.fullmatch(name))


def pip_arguments(command: Command, verb: str = "install") -> Command | None:
    """What follows `pip install`, however pip is called."""
    found = re.match(rf"(python[\d.]* -m |uv )?pip[\d.]*( -\S+)* {verb}( |$)", command.line)
    return command.without(len(found[0].split())) if found else None


def rays_version(word: str) -> str | None:
    """For an argument of pip that installs Ray, its specifier. A nightly build gives `nightly`."""
    if wheel := re.search(r"(?:^|/)ray-(\d[\w.]*)-[^/]*\.whl$", word):
        return "nightly" if "dev" in wheel[1] else f"=={wheel[1]}"
    named = re.fullmatch(r"ray\s*(?:\[[^]]*\])?\s*([=<>~!].*|@.*)?", word, re.IGNORECASE)
    return named and ("nightly" if "@" in word else (named[1] or "").replace(" ", ""))
