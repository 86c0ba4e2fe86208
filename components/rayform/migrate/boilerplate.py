"""Sorts a file's commands into the spec's own settings and the user's own commands."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterable

from rayform.migrate.import_notes import ImportNotes
from rayform.migrate.ray_file import Part, SpecKeys
from rayform.migrate.shell import holds_credential, pip_arguments, simple_commands
from rayform.spec.software import parse_requirement

_DONE_BY_RAYFORM = {
    r"\(?(conda|source) (activate|init|deactivate)\b|echo .*conda.* >> ?\S*bashrc$": "the Python environment",
    r"(wget|curl|bash|sh) .*[Mm]ini(conda|forge)|sudo chown .*/opt/conda": "the Python environment",
    r"ulimit -n": "the open-file limit",
    r"ray stop|export RAY_HEAD_IP$|echo .*RAY_HEAD_IP.*bashrc$": "starting Ray",
    r"(sudo )?(mkfs\S* |mount |mdadm ).*/dev/(nvme|md)": "the local disks, at /scratch",
    r"(which|command -v) docker\b|.*get[.-]docker\.": "Docker",
    r"sudo (usermod -aG docker|systemctl \w+ docker|chmod \d+ \S*docker.sock)": "Docker",
    r"aws ecr get-login|(yes \| )?gcloud auth configure-docker": "the registry login",
}
_PROVIDED = re.compile(
    r"(pip|setuptools|wheel|boto3|google-api-python-client)([=<>~].*)?"
    r"|ray([=<>~].*| @.*)?|ray\[default\].*|.*/ray-\d.*\.whl"
)
_HARMLESS_FLAGS = (
    "-U",
    "--upgrade",
    "-q",
    "--quiet",
    "--user",
    "--no-cache-dir",
    "-y",
    "-qq",
    "--yes",
    "--no-install-recommends",
)
_USUAL_START_FLAGS = (
    "--head",
    "--port",
    "--address",
    "--autoscaling-config",
    "--disable-usage-stats",
    "--redis-port",
    "--redis-address",
)


class Commands:
    def __init__(self, notes: ImportNotes, in_project: Callable[[str], str | None]) -> None:
        """`in_project` gives the project's path for a path on a node, if a mount brings it."""
        self._notes, self._in_project = notes, in_project
        self.python: str | None = None

    def sort(self, parts: Iterable[Part]) -> SpecKeys:
        settings: SpecKeys = {"pip": [], "requirements": [], "apt": [], "env": {}, "setup": []}
        for part in parts:
            if holds_credential(part.text):
                self._notes.drop(part, "it holds a credential; revoke that, and use software.secrets")
                continue
            found: SpecKeys = {"pip": [], "requirements": [], "apt": [], "env": {}, "setup": settings["setup"]}
            # Unquoted, the shell takes >= for a redirection; what was meant is a version.
            text = re.sub(r"(?<=\s)([\w.\[\]-]+>=[\w.]+)(?=\s|$)", r"'\1'", part.text)
            lifted = [self._lift(words, found) for words in simple_commands(text) or [["?"]]]
            if all(lifted):
                self._notes.remark(part, "; ".join(dict.fromkeys(filter(None, lifted))))
                for key in ("pip", "requirements", "apt"):
                    settings[key] += [each for each in found[key] if each not in settings[key]]
                settings["env"] |= found["env"]
            else:
                self._keep(part, settings)
        return settings

    def _keep(self, part: Part, settings: SpecKeys) -> None:
        self._notes.take(part)
        text = re.sub(r"^\(?conda activate[^&;]*&&\s*", "", part.text.strip())
        if re.search(r"\bray\s+start\b", text):
            self._notes.remark(part, "left out: rayform starts Ray; put the rest of this item in setup or env")
            return
        settings["setup"].append(text)
        if text != part.text.strip():
            self._notes.remark(part, "kept without `conda activate`: every command has the cluster's environment")
        elif re.search(r"\b(conda|mamba) ", text):
            self._notes.remark(part, "kept, but the default images have no conda; use pip")
        elif re.search(r"\binstall\b.*\bray\b", text):
            self._notes.remark(part, "kept, but a node whose Ray is not the launcher's does not join")
        elif part.key[-2] not in ("setup_commands", "head_setup_commands", "worker_setup_commands"):
            self._notes.remark(part, "kept in setup, which runs once, where Ray will run and after the packages")

    def _lift(self, words: list[str], found: SpecKeys) -> str | None:
        """Adds what the command does to `found` and says so, or gives None if it is the user's own."""
        line = " ".join(words)
        if words[:2] == ["ray", "start"]:
            flags = [word.split("=")[0] for word in words if word.startswith("--")]
            lost = [flag for flag in flags if flag not in _USUAL_START_FLAGS]
            return "rayform starts Ray" + (f", without {', '.join(lost)}" if lost else "")
        if made := re.fullmatch(r"conda create(?: -y| --yes| -n \S+| --name \S+| python=(3\.\d+)\S*)+", line):
            if made[1] and int(made[1][2:]) < 10:
                return f"Python {made[1]} is too old for Ray, so the default is used"
            self.python = made[1] or self.python
            return "became software.python"
        if what := next((what for pattern, what in _DONE_BY_RAYFORM.items() if re.match(pattern, line)), None):
            return f"left out: rayform takes care of {what}"
        if re.match(r"which ray \|\| ", line):
            return "left out: rayform installs the launcher's Ray"
        if (arguments := pip_arguments(words)) is not None:
            return self._pip(arguments, found)
        if apt := re.fullmatch(r"(?:sudo )?apt(?:-get)? (?:-y )?(update|install)((?: [\w.+=:-]+)*)", line):
            packages = [word for word in apt[2].split() if word not in _HARMLESS_FLAGS]
            if not any(word.startswith("-") for word in packages) and not re.search("apt|dpkg", str(found["setup"])):
                found["apt"] += packages
                return "became apt"
        exported = (
            shlex.split(words[1])
            if len(words) == 4
            and words[0] == "echo"
            and words[3].endswith("bashrc")
            and words[1].count('"') % 2 == 0
            and "'" not in words[1]
            else words
        )
        if exported[:1] == ["export"] and all(re.fullmatch(r"\w+=[^$`~]*", each) for each in exported[1:]):
            found["env"] |= dict(each.split("=", 1) for each in exported[1:])
            return "became env"
        return None

    def _pip(self, arguments: list[str], found: SpecKeys) -> str | None:
        words = iter(re.sub(r" (>>?|2 >& 1).*", "", "\0".join(arguments).replace("\0>", " >")).split("\0"))
        notes = set()
        for word in words:
            if word == "-r" and (path := self._in_project(posixpath.normpath(next(words, "")))):
                found["requirements"].append(path)
                notes.add("became requirements")
            elif _PROVIDED.fullmatch(word):
                notes.add("rayform installs Ray, pip and the cloud's client at its own versions")
            elif word not in _HARMLESS_FLAGS:
                try:
                    requirement = parse_requirement(word)
                except ValueError:
                    return None
                is_ray = requirement and requirement.name == "ray"
                found["pip"].append(f"ray[{','.join(sorted(requirement.extras))}]" if requirement and is_ray else word)
                notes.add("became pip")
        return "; ".join(sorted(notes)) or None
