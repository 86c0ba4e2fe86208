"""Keys that Ray refuses, ignores or overwrites, and limits that contradict each other."""

import json
import re
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

import jsonschema

from rayform.migrate.ray_file import RayFile, is_placeholder, is_unexpanded
from rayform.spec.cluster import miscased
from rayform.spec.credentials import holds_credential
from rayform.spec.findings import Finding, did_you_mean, error, warning

_REMOVED_KEYS = ("initial_workers", "target_utilization_fraction", "autoscaling_mode", "worker_default_node_type")
_SECRET_KEYS = re.compile(r"(aws|gcp)_credentials|secret_access_key|session_token|password")
_NEVER_READ = {
    "file_mounts_sync_continuously": "edits never reach running workers",
    "no_restart": "it changes nothing",
}


def schema(file: RayFile) -> Iterator[Finding]:
    # By path, as importing Ray takes a second.
    text = Path(str(distribution("ray").locate_file("ray/autoscaler/ray-schema.json"))).read_text()
    data = {
        key: value for key, value in file.root.value.items() if key not in ("min_workers", "head_node", "worker_nodes")
    }
    for fault in jsonschema.Draft7Validator(json.loads(text)).iter_errors({"cluster_name": "default"} | data):
        key, known = tuple(fault.absolute_path), dict(fault.schema).get("properties", {})
        if fault.validator == "additionalProperties":
            for name in sorted(set(fault.instance) - set(known)):
                fix = "remove it: Ray dropped it" if name in _REMOVED_KEYS else did_you_mean(name, known) or "remove it"
                yield error((*key, name), f"Ray does not know the key {name}, and refuses the file", fix)
        elif fault.validator == "required":
            if not (file.cloud and file.cloud.RAY_DETECTS_RESOURCES and "'resources'" in fault.message):
                yield error(key, f"Ray refuses the file: {fault.message}", "add it")
        elif not is_placeholder(fault.instance):
            is_plain = not isinstance(fault.instance, dict | list) and not _SECRET_KEYS.search(str(key))
            cause = f"Ray refuses {fault.instance!r} here" if is_plain else "Ray refuses this value"
            yield error(key, cause, f"it must have {fault.validator}: {fault.validator_value}")


def node_types(file: RayFile) -> Iterator[Finding]:
    root = file.root
    if not root["cluster_name"].is_set or root["cluster_name"].text == "default":
        yield warning(
            ("cluster_name",), "two clusters named default take over each other's nodes", "give it a name of its own"
        )
    for name in ("head_node", "worker_nodes"):
        if root[name]:
            yield error((name,), "Ray no longer reads this form", "use available_node_types, or run `rayform import`")
    if root["available_node_types"] and not file.head:
        cause = f"there is no node type {root['head_node_type'].text!r}, so Ray refuses the file"
        yield error(("head_node_type",), cause, "name the head's type")
    if file.cloud and not any(root[key] for key in ("available_node_types", "head_node", "worker_nodes")):
        yield warning(("available_node_types",), "Ray's default machines and old images are used", "list your own")
    for each in file.node_types:
        for name in ("initialization_commands", "worker_setup_commands", "docker"):
            if each.is_head and each.entry[name] and not each.maximum:
                yield warning(each.entry[name].key, "Ray ignores this on the head", "use the top-level head_* keys")
        for name, replaced in [("worker_setup_commands", "setup_commands"), ("initialization_commands",) * 2]:
            own = {part.text for part in each.entry[name].children()}
            shared = {part.text for part in root[replaced].children()}
            if (
                not each.is_head
                and each.entry[name].is_set
                and own.isdisjoint(shared)
                and shared
                and not root["metadata"]["rayform"]
            ):
                yield warning(each.entry[name].key, f"it replaces the top-level {replaced}", "repeat those here")
        for part in each.entry["resources"].children():
            if fault := miscased(part.name):
                yield error(part.key, *fault)


def limits(file: RayFile) -> Iterator[Finding]:
    root = file.root
    if root["min_workers"].is_set and root["available_node_types"]:
        yield warning(("min_workers",), "Ray ignores it at the top level", "set it on a node type")
    for each in file.node_types:
        if each.minimum > each.maximum:
            yield error(
                each.entry["min_workers"].key, f"{each.minimum} is more than max_workers ({each.maximum})", "lower it"
            )
        if each.maximum > file.max_workers:
            default = "" if root["max_workers"].is_set else ", by default"
            yield warning(
                each.entry["max_workers"].key,
                f"{each.maximum} is never reached, as the cluster stops at {file.max_workers} workers{default}",
                "raise the top-level max_workers",
            )
        if each.is_head and each.maximum:
            yield warning(each.entry["max_workers"].key, "Ray also launches workers of the head's type", "set it to 0")
    if (total := sum(each.minimum for each in file.node_types)) > file.max_workers:
        yield error(
            ("max_workers",), f"Ray refuses the file, as the minimums add up to {total}", f"raise it to {total}"
        )
    speed = root["upscaling_speed"].value
    if isinstance(speed, int | float) and speed < 1:
        yield warning(("upscaling_speed",), f"at {speed}, nodes start one at a time, min_workers included", "use 10")


def ignored_keys(file: RayFile) -> Iterator[Finding]:
    for name, consequence in _NEVER_READ.items():
        if file.root[name]:
            yield warning((name,), f"autoscaler v2 never reads it, so {consequence}", "remove it")
    for name in ("worker_liveness_check", "foreground_node_launch"):
        if file.provider[name].is_set:
            yield warning(("provider", name), "autoscaler v2 never reads it", "remove it")
    if file.provider["disable_launch_config_check"].value is False:
        key = ("provider", "disable_launch_config_check")
        yield error(key, "autoscaler v2 then replaces every worker for ever, and no task runs", "remove it")
    for mount in file.root["file_mounts"].children():
        if re.match(r"/(Users|home)/", mount.text):
            yield warning(mount.key, f"{mount.text} exists on one person's machine", "use a path in the project")
        elif mount.text and not mount.text.startswith(("/", "~")):
            yield warning(
                mount.key, f"{mount.text} depends on the folder in which `ray up` runs", "always run it from one folder"
            )


def values(file: RayFile) -> Iterator[Finding]:
    commands = {each.key for each in file.commands()}
    for leaf in file.root.leaves():
        is_secret_key = any(_SECRET_KEYS.search(str(name)) for name in leaf.key[:-1]) or _SECRET_KEYS.search(leaf.name)
        meets_a_shell = leaf.key in commands or re.search(r"run_options|UserData|metadata|proxy_command", str(leaf.key))
        if is_placeholder(leaf.text) or (is_unexpanded(leaf.text) and not meets_a_shell):
            yield error(leaf.key, "it holds a placeholder, which Ray passes on as it is", "fill it in")
        elif holds_credential(leaf.text) or (is_secret_key and leaf.text and leaf.name != "type"):
            yield error(
                leaf.key,
                "it stores a credential, which Ray logs and copies to the head",
                "revoke it, and use a role, or software.secrets in a spec",
            )
        elif re.search(r"aws configure set|configure set aws_|\.aws/credentials", f"{leaf.name} {leaf.text}"):
            yield warning(leaf.key, "it puts long-lived keys on the nodes", "use an instance profile")


RULES = (schema, node_types, limits, ignored_keys, values)
