"""The Ray cluster config."""

from collections.abc import Mapping
from typing import Any

from packaging.version import Version

from rayform.core.cost import caps_of, group_limits
from rayform.core.fingerprint import fingerprint, non_default_values
from rayform.core.names import digest, workspace_path
from rayform.core.plan import Contents, NodeType, RayConfig, TargetConfig
from rayform.node.messages import PROTOCOL, ClusterMetadata, Fingerprint, Outline, ShutdownTimes, SyncedFiles
from rayform.node.paths import SENT_FOLDER
from rayform.render import containers
from rayform.render.node_commands import Commands
from rayform.render.recipe import software_to_send
from rayform.render.specs_job import jobs_url, specs_job
from rayform.render.yaml_text import config_to_yaml
from rayform.spec import HEAD, ClusterSpec

# A group may start this many nodes for each one that it has. With Ray's default, the first ones start one by one.
_UPSCALING_SPEED = 10
_FIRST_WITH_AUTH_MODE = Version("2.61")


def ray_config(
    spec: ClusterSpec,
    cluster: str,
    target: TargetConfig,
    contents: Contents,
    fingerprint: Fingerprint,
) -> RayConfig:
    """Renders the config with every top-level key: Ray's defaults for missing ones install a nightly build."""
    commands = Commands(spec, cluster, target)
    node_types = {each.name: _node_type(spec, each, commands) for each in target.node_types}
    head = next(each for each in target.node_types if each.group == HEAD)
    workspace = workspace_path(cluster)
    return {
        "cluster_name": cluster,
        # An older head's autoscaler refuses the key. The nodes' environment turns the token on for every version.
        **({"auth_mode": "token"} if Version(contents.versions.ray) >= _FIRST_WITH_AUTH_MODE else {}),
        "max_workers": sum(group.max for group in spec.workers.values()),
        "upscaling_speed": _UPSCALING_SPEED,
        "idle_timeout_minutes": _minutes(spec.idle_timeout),
        "provider": dict(target.provider),
        "auth": dict(target.auth),
        "docker": containers.cluster_block(spec, head),
        "head_node_type": HEAD,
        "available_node_types": node_types,
        # With a token of its own among the mounts, `ray up` never sends the user's.
        "file_mounts": {"~/.ray/auth_token": f"{workspace}/auth_token", SENT_FOLDER: f"{workspace}/node"},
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
        "metadata": {"rayform": _metadata(spec, cluster, target, contents, fingerprint).for_config()},
    }


def example_yaml(spec: ClusterSpec, cluster: str, target: TargetConfig, contents: Contents) -> str:
    """Renders a spec that has no Outputs, with no stack to hold its secrets."""
    digests = fingerprint(spec, non_default_values(spec), contents, secrets={})
    return config_to_yaml(ray_config(spec, cluster, target, contents, digests))


def _minutes(seconds: int) -> float:
    return seconds / 60 if seconds % 60 else seconds // 60


def _node_type(spec: ClusterSpec, node_type: NodeType, commands: Commands) -> RayConfig:
    group = spec.groups[node_type.group]
    resources = node_type.machine.resources(group.object_store_gb) if node_type.machine else {"CPU": 1}
    rendered: dict[str, Any] = {"min_workers": 0, "max_workers": 0}
    if node_type.group == HEAD:
        resources.pop("memory", None)
        if not spec.head.run_tasks:
            resources = {"CPU": 0, "GPU": 0} | ({"TPU": 0} if "TPU" in resources else {})
    elif workers := spec.workers.get(node_type.name):
        rendered = {"min_workers": workers.min, "max_workers": workers.max}
    rendered |= {
        "resources": resources | group.resources,
        "labels": {
            "rayform/group": node_type.group,
            **(node_type.machine.labels() if node_type.machine else {}),
            **group.labels,
        },
        "node_config": _with_raw_settings(node_type.node_config, group.node_config),
    }
    if node_type.group != HEAD:
        if docker := containers.worker_block(spec, node_type):
            rendered["docker"] = docker
        rendered["initialization_commands"] = commands.initialization(node_type)
        rendered["worker_setup_commands"] = commands.setup(node_type)
    return rendered


def _with_raw_settings(own: Mapping[str, Any], raw: Mapping[str, Any]) -> RayConfig:
    """Merges in the user's node_config. Lists add up, so that one more disk does not take the cluster's own away."""
    merged = dict(own)
    for key, value in raw.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _with_raw_settings(merged[key], value)
        elif isinstance(value, list) and isinstance(merged.get(key), list):
            merged[key] = _added(merged[key], value)
        else:
            merged[key] = value
    return merged


def _added(own: list[Any], raw: list[Any]) -> list[Any]:
    """EC2 refuses a device that is listed twice, so settings for one of ours are merged into it."""
    ours = {each["DeviceName"]: at for at, each in enumerate(own) if isinstance(each, dict) and "DeviceName" in each}
    merged = list(own)
    for item in raw:
        if isinstance(item, dict) and (at := ours.get(item.get("DeviceName"))) is not None:
            merged[at] = _with_raw_settings(own[at], item)
        else:
            merged.append(item)
    return merged


def outline(spec: ClusterSpec, target: TargetConfig, contents: Contents, fingerprint: Fingerprint) -> Outline:
    """Of the target's config it reads only what needs no cloud resource."""
    groups = group_limits(spec)
    for each in target.node_types:
        groups[each.group].node_types.append(each.name)
    return Outline(
        protocol=PROTOCOL,
        groups=groups,
        fingerprint=fingerprint,
        shutdown=ShutdownTimes(idle=spec.shutdown.idle, after=spec.shutdown.after),
        job=specs_job(spec, contents, fingerprint),
        rays=contents.versions.rays,
        budget=caps_of(spec),
        reservations={
            name: each.capacity_reservation for name, each in spec.groups.items() if each.capacity_reservation
        },
        billables=target.billables,
        records_url=target.records_url,
    )


def _metadata(
    spec: ClusterSpec, cluster: str, target: TargetConfig, contents: Contents, fingerprint: Fingerprint
) -> ClusterMetadata:
    files = [
        SyncedFiles(target=place, **entry.model_dump(), archive=f"{digest(place)}.tar", digest=contents.files[place])
        for place, entry in sorted(spec.files.items())
    ]
    return ClusterMetadata(
        **dict(outline(spec, target, contents, fingerprint)) | {"rays": f"=={contents.versions.ray}"},
        ray=contents.versions.ray,
        monitoring=bool(spec.monitoring),
        files=files,
        software=software_to_send(spec, target, contents),
        tags=dict(target.tags),
        jobs_url=jobs_url(spec, cluster, target.storage_url, target.records_url),
    )
