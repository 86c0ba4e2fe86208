"""The Ray cluster config."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from rayform.render import containers
from rayform.render.changes import Fingerprint, fingerprint, written
from rayform.render.commands import Commands
from rayform.render.model import Contents, NodeType, TargetConfig
from rayform.render.names import NODE_FOLDER, digest, workspace_path
from rayform.render.yaml_text import config_to_yaml
from rayform.spec import HEAD, ClusterSpec

RayConfig = dict[str, Any]

# Ray launches at most 10 nodes at a time; a lower speed makes it one by one.
_UPSCALING_SPEED = 10


def launcher_ray_version() -> str:
    return version("ray")


def ray_config(
    spec: ClusterSpec,
    cluster: str,
    target: TargetConfig,
    contents: Contents,
    ray_version: str,
    fingerprint: Fingerprint,
) -> RayConfig:
    """Every top-level key is written: Ray fills a missing one from defaults that install a nightly build."""
    commands = Commands(spec, cluster, target, contents, ray_version)
    node_types = {each.name: _node_type(spec, each, commands) for each in target.node_types}
    head = next(each for each in target.node_types if each.group == HEAD)
    workspace = workspace_path(cluster)
    return {
        "cluster_name": cluster,
        "auth_mode": "token",
        "max_workers": sum(group.max for group in spec.workers.values()),
        "upscaling_speed": _UPSCALING_SPEED,
        "idle_timeout_minutes": _minutes(spec.idle_timeout),
        "provider": dict(target.provider),
        "auth": dict(target.auth),
        "docker": containers.cluster_block(spec, head),
        "head_node_type": HEAD,
        "available_node_types": node_types,
        # With a token of its own among the mounts, `ray up` never sends the user's.
        "file_mounts": {"~/.ray/auth_token": f"{workspace}/auth_token", NODE_FOLDER: f"{workspace}/node"},
        "cluster_synced_files": [],
        "file_mounts_sync_continuously": False,
        "rsync_exclude": [],
        "rsync_filter": [],
        "initialization_commands": commands.initialization(head),
        # Autoscaler v2 would run these twice on each worker.
        "setup_commands": [],
        "head_setup_commands": commands.setup(head),
        "worker_setup_commands": [],
        "head_start_ray_commands": commands.start(is_head=True),
        "worker_start_ray_commands": commands.start(is_head=False),
        "metadata": {"rayform": _metadata(spec, target, contents, ray_version, fingerprint)},
    }


def example_yaml(spec: ClusterSpec, cluster: str, target: TargetConfig, contents: Contents) -> str:
    """For a spec with no Outputs, and with no stack to hold its secrets."""
    digests = fingerprint(written(spec), spec.target, contents, launcher_ray_version(), secrets={})
    return config_to_yaml(ray_config(spec, cluster, target, contents, launcher_ray_version(), digests))


def _minutes(seconds: int) -> float:
    return seconds / 60 if seconds % 60 else seconds // 60


def _node_type(spec: ClusterSpec, node_type: NodeType, commands: Commands) -> dict[str, Any]:
    group = spec.groups[node_type.group]
    resources = node_type.machine.resources(group.object_store_gb) if node_type.machine else {"CPU": 1}
    rendered: dict[str, Any] = {"min_workers": 0, "max_workers": 0}
    if node_type.group == HEAD:
        resources.pop("memory", None)
        if not spec.head.run_tasks:
            resources = {"CPU": 0, "GPU": 0}
    elif workers := spec.workers.get(node_type.name):
        rendered = {"min_workers": workers.min, "max_workers": workers.max}
    rendered |= {
        "resources": resources | group.resources,
        "labels": {"rayform/group": node_type.group, **group.labels},
        "node_config": _with_raw_settings(node_type.node_config, group.node_config),
    }
    if node_type.group != HEAD:
        if docker := containers.worker_block(spec, node_type):
            rendered["docker"] = docker
        rendered["initialization_commands"] = commands.initialization(node_type)
        rendered["worker_setup_commands"] = commands.setup(node_type)
    return rendered


def _with_raw_settings(own: Mapping[str, Any], raw: Mapping[str, Any]) -> dict[str, Any]:
    """Lists add up, so that one more disk or security group does not take the cluster's own away."""
    merged = dict(own)
    for key, value in raw.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _with_raw_settings(merged[key], value)
        elif isinstance(value, list) and isinstance(merged.get(key), list):
            merged[key] = merged[key] + value
        else:
            merged[key] = value
    return merged


def _metadata(
    spec: ClusterSpec, target: TargetConfig, contents: Contents, ray_version: str, fingerprint: Fingerprint
) -> dict[str, Any]:
    """What the launcher and the head's supervisor read. Ray ignores it."""
    groups: dict[str, Any] = {
        name: {"node_types": [], "min": getattr(group, "min", 0), "max": getattr(group, "max", 0)}
        for name, group in spec.groups.items()
    }
    for each in target.node_types:
        groups[each.group]["node_types"].append(each.name)
    files = [
        {
            "target": place,
            **entry.model_dump(mode="json"),
            "archive": f"{digest(place)}.tar",
            "digest": contents.files[place],
        }
        for place, entry in sorted(spec.files.items())
    ]
    return {
        "ray": ray_version,
        "groups": groups,
        "shutdown": spec.shutdown.model_dump(),
        "monitoring": bool(spec.monitoring),
        "files": files,
        "requirements": dict(contents.requirements),
        "tags": dict(target.tags),
        "fingerprint": fingerprint.model_dump(),
    }
