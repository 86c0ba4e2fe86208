"""`rayform import`: the spec that does what a Ray cluster file does."""

import posixpath
import re
from pathlib import Path
from typing import Any

from rayform.core.versions import DEFAULT_PYTHON, WITH_WHEELS, launcher_ray_version, newest_ray
from rayform.migrate.boilerplate import Commands
from rayform.migrate.clouds import CLOUDS, read_ray_file
from rayform.migrate.import_notes import ImportNotes
from rayform.migrate.ray_file import NodeTypeEntry, Part, RayFile, SpecKeys, is_placeholder, is_ray_file, read_document
from rayform.migrate.rules_software import RAYS_IMAGE
from rayform.migrate.shell import holds_credential
from rayform.project import Project
from rayform.project.load import checked_spec
from rayform.render.yaml_text import to_yaml
from rayform.spec import Document, Finding, SpecError
from rayform.spec.load import Check

_OWN_OPTIONS = ("--ulimit nofile", "--ulimit=nofile", "--gpus", "--runtime")
_NOT_NEEDED = {
    ("upscaling_speed",): "rayform starts nodes as fast as Ray allows",
    ("provider", "cache_stopped_nodes"): "nodes are always terminated, as stopped ones keep billing",
    ("provider", "use_internal_ips"): "SSH goes through SSM or IAP, or set ssh_from",
    ("provider", "security_group"): "the cluster gets a closed security group of its own",
    ("auth", "ssh_private_key"): "the cluster gets a key of its own",
    ("docker", "container_name"): "rayform names the container",
    ("docker", "pull_before_run"): "each new node pulls",
    ("file_mounts_sync_continuously",): "`pulumi up` syncs edits",
}


def import_file(path: Path, target_check: Check) -> tuple[str, list[str]]:
    """The spec's text, and the remarks."""
    document = read_document(path)
    if not is_ray_file(document):
        raise document.error([Finding((), "is not a Ray cluster file", "it has no provider or node types")])
    importer = _Importer(read_ray_file(document))
    spec = _without_empty(importer.spec())
    remarks = importer.notes.remarks()
    try:
        checked_spec(Document(spec, "to do in the new spec"), Project(Path.cwd()), target_check)
    except SpecError as error:
        remarks += map(str, error.findings)
    return to_yaml(spec, short_lists=True), remarks


def _without_empty(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    items = {key: item if key in ("node_config", "env") else _without_empty(item) for key, item in value.items()}
    return {key: item for key, item in items.items() if item not in (None, [], {})}


def _name(text: str, fallback: str) -> str:
    return re.sub(r"^[^a-z]+", "", re.sub(r"[^a-z0-9]+", "-", text.lower()))[:37].strip("-") or fallback


class _Importer:
    def __init__(self, file: RayFile) -> None:
        cloud = file.cloud
        if not cloud:
            cause = f"the provider {file.provider_type or '(none)'} cannot be imported"
            raise file.document.error([Finding(("provider", "type"), cause, f"only {' and '.join(CLOUDS)} can")])
        if not file.head:
            raise file.document.error([Finding(("head_node_type",), "names no node type", "name the head's")])
        self.file, self.head, self.cloud, self.notes = file, file.head, cloud, ImportNotes(file)
        self.mounts: dict[str, str] = {}
        self.commands = Commands(self.notes, self._in_project)

    def spec(self) -> SpecKeys:
        file, notes, root = self.file, self.notes, self.file.root
        for key in ("max_workers", "head_node_type"):
            notes.take(root[key])
        notes.take(file.provider["type"])
        for path, why in _NOT_NEEDED.items():
            part = root[path[0]] if len(path) == 1 else root[path[0]][path[1]]
            if part or path[0] == "provider":
                notes.drop(part, why)
            else:
                notes.take(part)
        name = _name(root["cluster_name"].text, "ray")
        if name != notes.take(root["cluster_name"]):
            notes.remark(root["cluster_name"], f"became {name}")
        section = self.cloud.section(file, notes)
        if (user := notes.take(root["auth"]["ssh_user"])) not in (None, "ubuntu"):
            section["ssh_user"] = user
        files = self._files()
        software, head, workers = self._groups()
        idle = root["idle_timeout_minutes"]
        minutes = float(notes.take(idle)) if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", idle.text) else 5
        return {
            "name": name,
            file.provider_type: section,
            "head": head,
            "workers": workers,
            "software": software,
            "files": files,
            "idle_timeout": _duration(minutes) if minutes != 5 else None,
        }

    def _groups(self) -> tuple[SpecKeys, SpecKeys, SpecKeys]:
        root = self.file.root
        # Ray launches workers of the head's type too, if it has a maximum.
        types = [each for each in self.file.node_types if not each.is_head or each.maximum]
        # A node type's own list replaces the shared one in Ray, and would add to it in a spec.
        shared = [
            name
            for name, own in [("initialization_commands",) * 2, ("setup_commands", "worker_setup_commands")]
            if not any(each.entry[own].is_set for each in types)
        ]

        def lists(*parts: Part) -> list[Part]:
            return [item for part in parts if part.key not in [(name,) for name in shared] for item in part.children()]

        software = self.commands.sort(item for name in shared for item in root[name].children())
        head_lists = ("initialization_commands", "setup_commands", "head_setup_commands", "head_start_ray_commands")
        head = self._group(self.head, True) | self.commands.sort(lists(*(root[name] for name in head_lists)))
        workers: SpecKeys = {}
        for each in types:
            first, own = each.entry["initialization_commands"], each.entry["worker_setup_commands"]
            parts = [first if first.is_set else root["initialization_commands"]]
            parts += [own] if own.is_set else [root["setup_commands"], root["worker_setup_commands"]]
            name = _name(re.sub(r"^ray[._-]", "", each.name), "workers")
            name = f"{name}-{len(workers) + 1}" if name in (*workers, "head") else name
            workers[name] = self._group(each, False) | self.commands.sort(
                lists(*parts, root["worker_start_ray_commands"])
            )
        if (total := sum(each["max"] for each in workers.values())) > self.file.max_workers:
            self.notes.remark(
                root["max_workers"], f"a spec has no cap on all groups together, so {total} workers can run"
            )
        if not any(each["max"] for each in workers.values()):
            head["run_tasks"] = True
        self._containers(
            software, {self.head.name: head}, dict(zip((each.name for each in types), workers.values(), strict=True))
        )
        _hoist(software, [head, *workers.values()])
        ray = self._ray() if self._ray() != launcher_ray_version() else None
        return {"python": self.commands.python, "ray": ray, **software}, head, workers

    def _ray(self) -> str | None:
        return newest_ray(WITH_WHEELS.get(self.commands.python or DEFAULT_PYTHON, ""))

    def _group(self, node_type: NodeTypeEntry, as_head: bool) -> SpecKeys:
        notes, entry = self.notes, node_type.entry
        group, machine = self.cloud.group(node_type, notes)
        resources = {
            part.name.upper() if part.name in ("cpu", "gpu") else part.name: notes.take(part)
            for part in entry["resources"].children()
        }
        for part in entry["resources"].children():
            if part.name in ("cpu", "gpu"):
                notes.remark(part, f"became {part.name.upper()}")
        implied = {"CPU": machine.cpus, "GPU": machine.gpus} if machine else {}
        if as_head:
            runs_tasks = resources.get("CPU") != 0
            group |= {"run_tasks": runs_tasks or None, "allow_spot": bool(group.get("spot")) or None}
            implied = implied if runs_tasks else {"CPU": 0, "GPU": 0}
        else:
            if not entry.is_set:
                notes.take(self.file.root["min_workers"])
            most = min(node_type.maximum, self.file.max_workers)
            if most < node_type.maximum:
                notes.remark(entry["max_workers"], f"became {most}, the limit of the whole cluster")
            group |= {"min": node_type.minimum or None, "max": max(most, node_type.minimum)}
        for count in (entry["min_workers"], entry["max_workers"]):
            if count.is_whole_number:
                notes.take(count)
            else:
                notes.drop(count, "it is not a number; set it in the spec")
        own = {name: amount for name, amount in resources.items() if implied.get(name) != amount}
        return group | {"resources": own, "labels": notes.take(entry["labels"])}

    def _containers(self, software: SpecKeys, head: dict[str, SpecKeys], workers: dict[str, SpecKeys]) -> None:
        docker = self.file.docker
        software["run_options"] = self._run_options(docker["run_options"])
        for each in self.file.node_types:
            for groups, side in [(head, "head"), (workers, "worker")]:
                if (group := groups.get(each.name)) is not None:
                    own = each.entry["docker"][f"{side}_run_options"]
                    group["run_options"] = self._run_options(own if own.is_set else docker[f"{side}_run_options"])
                    group["image"] = self._image(self.file.image_of(each))
        self.notes.take(docker["image"])
        software["image"] = next(iter(head.values()))["image"]
        for group in (*head.values(), *workers.values()):
            group["image"] = None if group["image"] == software["image"] else group["image"]

    def _image(self, part: Part) -> str | None:
        image = self.notes.take(part) and part.text
        if own := RAYS_IMAGE.fullmatch(image or ""):
            tag = own[2] or ""
            tagged = re.search(r"py3(1\d)", tag)
            self.commands.python = self.commands.python or (f"3.{tagged[1]}" if tagged else None)
            python = (self.commands.python or DEFAULT_PYTHON).replace(".", "")
            platform = re.search(r"-(gpu|cu\d+)", tag)
            repository = own[1].replace("-ml", "")
            pinned = f"rayproject/{repository}:{self._ray()}-py{python}{platform[0] if platform else '-cpu'}"
            if pinned != image:
                extras = "; add the libraries that ray-ml had to pip" if own[1] == "ray-ml" else ""
                self.notes.remark(part, f"became {pinned}, which holds the launcher's Ray{extras}")
            return pinned
        return image or None

    def _run_options(self, options: Part) -> list[str]:
        kept = []
        for option in options.children():
            if option.text.startswith(_OWN_OPTIONS) or holds_credential(option.text):
                self.notes.drop(option, "it holds a credential" if holds_credential(option.text) else "rayform sets it")
                continue
            kept.append(self.notes.take(option) and option.text)
            if re.search(r"[$~]", option.text):
                self.notes.remark(option, "kept, but $ and ~ are not expanded in a spec")
        return kept

    def _files(self) -> SpecKeys:
        root, notes = self.file.root, self.notes
        patterns = [
            each.text for each in root["rsync_exclude"].children() if not re.search(r"\.git(/\*\*)?$", each.text)
        ]
        notes.take(root["rsync_exclude"])
        for each in root["rsync_filter"].children():
            if each.text == ".gitignore":
                notes.take(each)
            else:
                notes.drop(each, "only .gitignore is read; use exclude")
        honours_gitignore = ".gitignore" in [each.text for each in root["rsync_filter"].children()]
        files: SpecKeys = {}
        for mount in root["file_mounts"].children():
            place = re.sub(r"^/home/[^/]+(?=/.)", "~", mount.name).rstrip("/")
            place, source = place if place.startswith(("/", "~")) else f"~/{place}", str(notes.take(mount))
            if source.startswith(("/", "~")) and not is_placeholder(source):
                notes.remark(mount, "a source must be in the project; copy it there, and fill in its path")
                source = f"<path of {posixpath.basename(source.rstrip('/'))} in the project>"
            elif not honours_gitignore:
                notes.remark(mount, "what .gitignore names is no longer sent; for that, set gitignore: false")
            self.mounts[place] = source
            files[place] = {"source": source, "exclude": patterns} if patterns else source
        return files

    def _in_project(self, path: str) -> str | None:
        path = re.sub(r"^/home/[^/]+", "~", path) if path.startswith(("/", "~")) else f"~/{path}"
        for place, source in self.mounts.items():
            if f"{path}/".startswith(f"{place}/"):
                return posixpath.normpath(source + path[len(place) :])
        return None


def _hoist(software: SpecKeys, groups: list[SpecKeys]) -> None:
    """What every group has goes under `software`."""
    for key in ("pip", "requirements", "apt", "env", "setup"):
        if all(group[key] == groups[0][key] for group in groups):
            software[key] = software[key] | groups[0][key] if key == "env" else software[key] + groups[0][key]
            for group in groups:
                group[key] = None


def _duration(minutes: float) -> str:
    seconds = max(1, round(minutes * 60))
    return f"{seconds}s" if seconds % 60 else f"{seconds // 60}m"
