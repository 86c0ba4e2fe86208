"""`rayform import`: the spec that does what a Ray cluster file does.

Every behaviour of the file, also one that Ray had by default, is kept, translated, or left as a to-do.
"""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rayform.core.versions import launcher_ray_version
from rayform.migrate import containers
from rayform.migrate.clouds import CLOUDS, read_ray_file
from rayform.migrate.commands.node import Node
from rayform.migrate.commands.translation import translate
from rayform.migrate.files import files_of
from rayform.migrate.import_notes import ImportNotes
from rayform.migrate.ray_file import (
    START_LISTS,
    NodeTypeEntry,
    Part,
    RayFile,
    SpecKeys,
    is_placeholder,
    is_ray_file,
    read_document,
)
from rayform.migrate.versions import ImpliedVersions
from rayform.project import Project
from rayform.project.load import checked_spec
from rayform.render.yaml_text import to_yaml
from rayform.spec import Document, Finding, SpecError
from rayform.spec.cluster import miscased
from rayform.spec.load import Check

_NOT_NEEDED: dict[tuple[str, ...], str] = {
    ("upscaling_speed",): "rayform starts nodes as fast as Ray allows",
    ("provider", "cache_stopped_nodes"): "nodes are always terminated, as stopped ones keep billing",
    ("provider", "use_internal_ips"): "SSH goes through SSM or IAP, or set ssh_from",
    ("provider", "use_external_head_ip"): "SSH goes through SSM or IAP, or set ssh_from",
    ("auth", "ssh_proxy_command"): "SSH goes through SSM or IAP, or set ssh_from",
    ("docker", "container_name"): "rayform names the container",
    ("docker", "pull_before_run"): "each new node pulls",
    ("file_mounts_sync_continuously",): "`pulumi up` syncs edits",
    ("auth_mode",): "the cluster always asks for its token",
    **dict.fromkeys(
        [("auth", "ssh_private_key"), ("auth", "ssh_public_key"), ("provider", "key_pair")],
        "the cluster gets a key of its own",
    ),
    **dict.fromkeys(
        [("provider", "aws_credentials"), ("provider", "gcp_credentials")], "rayform acts as Pulumi's provider does"
    ),
    **dict.fromkeys(
        [("docker", "disable_automatic_runtime_detection"), ("docker", "disable_shm_size_detection")],
        "rayform sets the container's GPUs and shared memory",
    ),
    **dict.fromkeys(
        [
            *((key,) for key in ("initial_workers", "target_utilization_fraction", "autoscaling_mode", "no_restart")),
            *((key,) for key in ("worker_default_node_type", "min_workers", "metadata")),
            *(("provider", key) for key in ("worker_liveness_check", "foreground_node_launch", "module")),
            ("provider", "disable_launch_config_check"),
        ],
        "today's Ray does not read it there",
    ),
}
_WITHOUT_APT = re.compile(r"\b(yum|dnf|zypper|amazon-linux-extras)\b")
_USERS_WITHOUT_APT = ("ec2-user", "centos", "rocky", "fedora", "core", "cloud-user")
_NEW = "Ray runs in a new environment, without the Python packages that the machine image had"
_SOFTWARE_KEYS = ("pip", "requirements", "apt", "env", "setup", "host_setup", "run_options")


def import_file(path: Path, target_check: Check) -> tuple[str, list[str]]:
    """The spec's text, and the remarks."""
    document = read_document(path)
    if not is_ray_file(document):
        raise document.error([Finding((), "is not a Ray cluster file", "it has no provider or node types")])
    importer = _Importer(read_ray_file(document))
    spec = importer.spec()
    todos, remarks = importer.notes.finish()
    try:
        checked_spec(Document(_without_empty(spec), "to do in the new spec"), Project(Path.cwd()), target_check)
    except SpecError as error:
        remarks += map(str, error.findings)
    return to_yaml(_without_empty({"name": spec["name"], "todo": todos} | spec), short_lists=True), remarks


def _without_empty(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    items = {key: item if key in ("node_config", "env") else _without_empty(item) for key, item in value.items()}
    return {key: item for key, item in items.items() if item not in (None, [], {})}


def _name(text: str, fallback: str) -> str:
    return re.sub(r"^[^a-z]+", "", re.sub(r"[^a-z0-9]+", "-", text.lower()))[:37].strip("-") or fallback


@dataclass(frozen=True)
class _Group:
    node_type: NodeTypeEntry
    keys: SpecKeys
    node: Node
    image: Part


class _Importer:
    def __init__(self, file: RayFile) -> None:
        cloud = file.cloud
        if not cloud:
            cause = f"the provider {file.provider_type or '(none)'} cannot be imported"
            raise file.document.error([Finding(("provider", "type"), cause, f"only {' and '.join(CLOUDS)} can")])
        if not file.head:
            raise file.document.error([Finding(("head_node_type",), "names no node type", "name the head's")])
        self.file, self.head, self.cloud, self.notes = file, file.head, cloud, ImportNotes(file)
        self.versions = ImpliedVersions(self.notes)
        self.user = file.root["auth"]["ssh_user"].text or "ubuntu"
        image = file.image_of(file.head).text
        self.home = containers.home_in(image) if image else "/root" if self.user == "root" else f"/home/{self.user}"
        self.files = files_of(file.root, self.home, self.notes)

    def spec(self) -> SpecKeys:
        file, notes, root = self.file, self.notes, self.file.root
        for part in (root["max_workers"], root["head_node_type"], file.provider["type"], root["auth"]["ssh_user"]):
            notes.take(part)
        for part in file.images():
            notes.take(part)
        name = _name(root["cluster_name"].text, "ray")
        if name != notes.take(root["cluster_name"]):
            notes.remark(root["cluster_name"], f"became {name}")
        section = self.cloud.section(file, notes)
        head, workers = self._group(self.head, as_head=True), self._workers()
        for path, why in _NOT_NEEDED.items():
            part = root[path[0]] if len(path) == 1 else root[path[0]][path[1]]
            if (part or path[0] == "provider") and (path != ("min_workers",) or root["available_node_types"]):
                notes.drop(part, why)
            notes.take(part)
        groups = [head, *workers.values()]
        if self.user != "ubuntu" and any(each.node.has_own_image for each in groups):
            section["ssh_user"] = self.user
        self._check_the_machine_images(groups)
        if not any(each.keys["max"] for each in workers.values()):
            head.keys["run_tasks"] = True
        software = self._software(groups)
        idle = root["idle_timeout_minutes"]
        minutes = float(notes.take(idle)) if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", idle.text) else 5
        return {
            "name": name,
            file.provider_type: section,
            "head": head.keys,
            "workers": {name: each.keys for name, each in workers.items()},
            "software": software,
            "buckets": self.cloud.buckets(file, section),
            "files": {
                place: entry if len(_without_empty(entry)) > 1 else entry["source"]
                for place, entry in self.files.items()
            },
            "idle_timeout": _duration(minutes) if minutes != 5 else None,
        }

    def _workers(self) -> dict[str, _Group]:
        workers: dict[str, _Group] = {}
        # Ray launches workers of the head's type too, if it has a maximum.
        for each in (each for each in self.file.node_types if not each.is_head or each.maximum):
            name = _name(re.sub(r"^ray[._-]", "", each.name), "workers")
            workers[f"{name}-{len(workers) + 1}" if name in (*workers, "head") else name] = self._group(each, False)
        if (total := sum(each.keys["max"] for each in workers.values())) > self.file.max_workers:
            cause = f"Ray stopped at {self.file.max_workers} workers in all, but the groups' max add up to {total}"
            self.notes.todo(self.file.root["max_workers"], f"{cause}; lower those, or set budget.hourly")
        return workers

    def _group(self, node_type: NodeTypeEntry, as_head: bool) -> _Group:
        file, entry = self.file, node_type.entry
        keys, machine = self.cloud.group(file, node_type, self.notes)
        image = file.image_of(node_type, as_head)
        if image:
            containers.note_versions(image, self.versions)
        raw = keys.get("node_config", {})
        volumes = [each for each in raw.get("BlockDeviceMappings", raw.get("disks", [])) if "Size" in str(each)]
        node = Node(
            self.notes,
            self.versions,
            mounts={place: each["source"] for place, each in self.files.items()},
            user=self.user,
            home=self.home,
            in_container=bool(image),
            has_own_image=bool(keys.get("ami") or keys.get("vm_image")),
            machine=machine,
            has_further_volumes=bool(volumes),
        )
        self._read_commands(entry, as_head, node)
        side = "head" if as_head else "worker"
        for name in ("run_options", f"{side}_run_options") if image else ():
            own = entry["docker"][name] if not as_head else Part((), None)
            containers.add_run_options(own if own.is_set else file.docker[name], node)
        keys |= self._size(node_type, as_head, keys, node)
        return _Group(node_type, keys, node, image)

    def _read_commands(self, entry: Part, as_head: bool, node: Node) -> None:
        """A node type's own list takes the place of the shared ones, but not on the head."""
        root, first, own = self.file.root, entry["initialization_commands"], entry["worker_setup_commands"]
        for ignored in (first, own, entry["docker"]) if as_head else ():
            if not self.head.maximum:
                self.notes.drop(ignored, "Ray ignored it on the head")
        for part in (first if first.is_set and not as_head else root["initialization_commands"]).children():
            translate(part, node, ran_first=True)
        shared = [root["setup_commands"], root["head_setup_commands" if as_head else "worker_setup_commands"]]
        start = root[START_LISTS[not as_head]]
        for listed in ([own] if own.is_set and not as_head else shared) + [start]:
            for part in listed.children():
                translate(part, node)
        if start and not node.has_started_ray:
            self.notes.todo(start, "no `ray start` was found here; move the settings that Ray had into the spec")
        for name in ("initialization_commands", "worker_setup_commands", START_LISTS[1]) if as_head else ():
            self.notes.take(root[name])  # There may be no worker that reads them.

    def _size(self, node_type: NodeTypeEntry, as_head: bool, keys: SpecKeys, node: Node) -> SpecKeys:
        notes, entry, machine = self.notes, node_type.entry, node.machine
        resources = dict(node.software.resources)
        for part in (*entry["resources"].children(), *node_type.config["resources"].children()):
            fault = miscased(part.name)
            resources[fault[1].split()[-1] if fault else part.name] = notes.take(part)
            if fault:
                notes.remark(part, f"became {fault[1].split()[-1]}")
        if isinstance(store := resources.pop("object_store_memory", None), int):
            node.software.object_store_gb = max(1, round(store / 2**30))
        implied = machine.resources(None) | {"CPU": machine.cpus, "GPU": machine.gpus} if machine else {}
        if as_head:
            runs_tasks = resources.get("CPU") != 0 or bool(resources.get("GPU", implied.get("GPU")))
            size: SpecKeys = {"run_tasks": runs_tasks or None, "allow_spot": bool(keys.get("spot")) or None}
            implied = implied if runs_tasks else {"CPU": 0, "GPU": 0}
        else:
            most = min(node_type.maximum, self.file.max_workers)
            if most < node_type.maximum:
                notes.remark(entry["max_workers"], f"became {most}, the limit of the whole cluster")
            size = {"min": node_type.minimum or None, "max": max(most, node_type.minimum)}
        for count in (entry["min_workers"], entry["max_workers"]):
            if count.is_set and not count.is_whole_number:
                notes.todo(count, f"{count.name} is not a number; set {count.name[:3]} in the spec")
            notes.take(count)
        labels = {part.name: notes.take(part) for part in entry["labels"].children()}
        return size | {
            "resources": {name: amount for name, amount in resources.items() if implied.get(name) != amount},
            "labels": node.software.labels | labels,
            "object_store_gb": node.software.object_store_gb,
        }

    def _check_the_machine_images(self, groups: list[_Group]) -> None:
        root, notes = self.file.root, self.notes
        on_the_host = self.file.commands(("initialization_commands",) if self.file.images() else None)
        uses_rpm = next((part for part in on_the_host if _WITHOUT_APT.search(part.text)), None)
        has_own = any(each.node.has_own_image for each in groups)
        named = any(
            re.search(r"(cos|centos|rocky|rhel|suse|fedora)\S*-cloud/", str(each.keys.get("vm_image")))
            for each in groups
        )
        if uses_rpm or named or (has_own and self.user in _USERS_WITHOUT_APT):
            notes.todo(
                uses_rpm or root["auth"]["ssh_user"],
                "this file is for a Linux without apt, which nodes need; remove the machine images and ssh_user to get"
                " Ubuntu, and list the packages of any yum or dnf command under software.apt",
            )
        for group in (each for each in groups if not each.image):
            node, where = group.node, group.node_type.config
            if node.made_environments:
                continue
            if self.cloud.is_prepared(group.keys) and not node.installs_ray:
                notes.todo(
                    where,
                    "Ray and the Python packages came with the machine image, and Ray now runs in an environment of"
                    " its own; list the packages that you need under software.pip, and set software.python and"
                    " software.ray",
                )
            elif group is groups[0]:
                notes.remark(
                    root["setup_commands"] if root["setup_commands"].is_set else root["provider"]["type"], _NEW
                )

    def _software(self, groups: list[_Group]) -> SpecKeys:
        python, ray = self.versions.choose()
        shared: SpecKeys = {
            "python": python,
            "ray": ray if ray != launcher_ray_version() or self.versions.knows_ray else None,
            "project": next(filter(None, (each.node.software.project for each in groups)), None),
            "secrets": list(dict.fromkeys(name for each in groups for name in each.node.software.secrets)),
        }
        if shared["project"] and not self.versions.knows_ray:
            shared["ray"] = None
        for group in groups:
            found, machine = group.node.software, group.node.machine
            group.keys.update({key: getattr(found, key) for key in _SOFTWARE_KEYS} | {"pip": list(found.pip.values())})
            if group.image:
                has_gpus = bool(machine and machine.gpus)
                group.keys["image"] = containers.image_for(group.image, python, ray, has_gpus, group.node)
            if is_placeholder([found.env, group.keys.get("tags"), group.keys.get("node_config"), found.run_options]):
                self.notes.todo(group.node_type.entry, "a setting has a placeholder; fill it in")
        if image := groups[0].keys.get("image"):
            shared["image"] = image
            for group in (each for each in groups if each.keys.get("image") == image):
                del group.keys["image"]
        return shared | _hoisted([each.keys for each in groups])


def _hoisted(groups: list[SpecKeys]) -> SpecKeys:
    """Takes out what every group has. Of commands that is only a common start, as the shared ones run first."""
    shared: SpecKeys = {}
    for key in _SOFTWARE_KEYS:
        own = [group[key] for group in groups]
        left: list[Any]
        if key == "env":
            shared[key] = {
                name: value for name, value in own[0].items() if all(each.get(name) == value for each in own)
            }
            left = [{name: value for name, value in each.items() if name not in shared[key]} for each in own]
        elif key in ("setup", "host_setup", "run_options"):
            shared[key] = [
                same[0] for same in itertools.takewhile(lambda same: len(set(same)) == 1, zip(*own, strict=False))
            ]
            left = [each[len(shared[key]) :] for each in own]
        else:
            shared[key] = [item for item in own[0] if all(item in each for each in own)]
            left = [[item for item in each if item not in shared[key]] for each in own]
        for group, rest in zip(groups, left, strict=True):
            group[key] = rest
    return shared


def _duration(minutes: float) -> str:
    seconds = max(1, round(minutes * 60))
    return f"{seconds}s" if seconds % 60 else f"{seconds // 60}m"
