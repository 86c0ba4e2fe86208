"""The options of `ray start`."""

import json
import math
import re
from collections.abc import Iterator

from rayform.core.shell import Command
from rayform.migrate.commands import variables
from rayform.migrate.commands.node import Item, Node, Outcome

_RESOURCES = {"--num-cpus": "CPU", "--num-gpus": "GPU", "--memory": "memory"}
_SET_BY_RAYFORM = re.compile(
    r"--(head|address|port|redis-\S+|autoscaling-config|disable-usage-stats|node-ip-address|block|log-\w+|verbose)|-v"
)
_ALL_CPUS = re.compile(r"--num-cpus (\$\(|`)nproc( --all)?[)`]")
_NOT_NEEDED = {
    r"--(include-)?(dashboard|webui)\S*": "`rayform dashboard` reaches the dashboard",
    r"--\S*port\S*": "nodes reach each other on all ports, and `rayform forward` reaches one from your machine",
    r"--(temp-dir|object-spilling-directory|plasma-directory)": "Ray uses /dev/shm and spills to /scratch",
}


def translate(command: Command, item: Item, node: Node, may_lift: bool) -> Outcome | None:
    if command.program != "ray" or "start" not in command.words[1:3]:
        return None
    node.has_started_ray, remarks = True, {"rayform starts Ray": None}
    for assignment in command.assignments:
        if not variables.to_env(assignment, item, node):
            node.notes.todo(item.part, f"give {assignment.partition('=')[0]} a fixed value under env")
    for flag, value in _flags(command.words[command.words.index("start") + 1 :]):
        if not _SET_BY_RAYFORM.fullmatch(flag) and not _ALL_CPUS.fullmatch(f"{flag} {value}"):
            why = next((why for pattern, why in _NOT_NEEDED.items() if re.fullmatch(pattern, flag)), None)
            if why:
                remarks[f"{flag} is left out, as {why}"] = None
            elif key := _to_key(flag, variables.expanded(value, node.home, node.software.env), node):
                remarks[f"{flag} became {key}"] = None
            else:
                instead = {
                    "--object-store-memory": "object_store_gb",
                    "--resources": "resources",
                    "--storage": "storage",
                }
                fix = f"set {instead.get(flag, 'resources')}" if flag in instead | _RESOURCES else "do without it"
                node.notes.todo(item.part, f"`ray start {flag}` could not be translated; {fix}")
    return Outcome("; ".join(remarks))


def _flags(words: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for word, after in zip(words, [*words[1:], "-"], strict=False):
        if word.startswith("-"):
            flag, has_value, value = word.partition("=")
            yield flag, value if has_value or after.startswith("-") else after


def _to_key(flag: str, value: str, node: Node) -> str | None:
    software = node.software
    if flag == "--labels" and "{" not in value and "$" not in value:
        value = json.dumps(dict(each.partition("=")[::2] for each in value.split(",")))
    try:
        given = json.loads(value)
    except ValueError:
        return None
    if type(given) in (int, float) and math.isfinite(given):
        if flag == "--object-store-memory":
            software.object_store_gb = max(1, round(given / 2**30))
            return "object_store_gb"
        if flag in _RESOURCES:
            software.resources[_RESOURCES[flag]] = int(given)
            return "resources"
    elif isinstance(given, dict):
        if flag in ("--resources", "--labels"):
            getattr(software, flag[2:]).update(given)
            return flag[2:]
        if flag == "--system-config" and "s3:" not in value:
            # Ray reads each of its settings from a variable too.
            plain = {name: each for name, each in given.items() if "spilling_config" not in name}
            software.env |= {f"RAY_{name}": json.dumps(each).strip('"') for name, each in plain.items()}
            return "env"
    return None
