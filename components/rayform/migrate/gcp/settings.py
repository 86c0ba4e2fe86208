"""The `gcp` section of an imported spec."""

from typing import Any

from rayform.gcp import tpus
from rayform.migrate.gcp.rules import RAYS_ACCOUNT, tpu_of
from rayform.migrate.import_notes import ImportNotes
from rayform.migrate.ray_file import NodeTypeEntry, RayFile, SpecKeys
from rayform.spec import Finding

_RAYS_ROLE_ON_BUCKETS = "roles/storage.objectAdmin"


def section(file: RayFile, notes: ImportNotes) -> SpecKeys:
    faults = [(each, tpus.too_many_hosts(tpu_of(each))) for each in file.node_types]
    if slices := [Finding(each.config.key, *fault) for each, fault in faults if fault]:
        raise file.document.error(slices)
    project = notes.take(file.provider["project_id"]) or "<project id>"
    zone = notes.take(file.provider["availability_zone"]) or "<zone>"
    network = _network(file, f"projects/{project}/regions/{str(zone).rpartition('-')[0]}", notes)
    notes.take(file.provider["region"])
    if not network:
        notes.remark(file.provider["region"], "the cluster gets a new network; to use yours, set gcp.network.subnet")
    return {
        "project": project,
        "zone": zone,
        "network": network,
        "identity": _identity(file, notes),
        "labels": shared_labels(file),
    }


def buckets(file: RayFile, section: SpecKeys) -> SpecKeys:
    """None: a grant on a bucket of somebody else's would fail, and the role on the project covers the owner's."""
    return {}


def labels_of(node_type: NodeTypeEntry) -> dict[str, str]:
    return {part.name: part.text for part in node_type.config["labels"].children() if not part.name.startswith("ray-")}


def shared_labels(file: RayFile) -> dict[str, str]:
    first, *others = map(labels_of, file.node_types)
    return {key: value for key, value in first.items() if all(each.get(key) == value for each in others)}


def _identity(file: RayFile, notes: ImportNotes) -> SpecKeys:
    identity: dict[str, Any] = {}
    for each in file.node_types:
        side, listed = (
            "head" if each.is_head else "worker",
            each.config["serviceAccounts"] or each.config["serviceAccount"],
        )
        account = (listed[0]["email"] or listed["email"]).text
        notes.take(listed)
        if RAYS_ACCOUNT in account or (each.is_head and not account):
            identity[f"{side}_roles"] = [_RAYS_ROLE_ON_BUCKETS]
            notes.remark(
                listed,
                f"Ray's own account administers the project; the new {side} account gets only its"
                f" {_RAYS_ROLE_ON_BUCKETS}, which you can narrow with `buckets`",
            )
        elif account == "default":
            notes.todo(listed, "nodes had the project's default account; grant what they need with gcp.identity.roles")
        elif account and identity.setdefault(f"{side}_account", account) != account:
            notes.todo(listed, f"all workers share one account, so give it the roles of {account} too")
    return identity


def _network(file: RayFile, region: str, notes: ImportNotes) -> SpecKeys:
    network: dict[str, Any] = {}
    for each in file.node_types:
        interface = each.config["networkInterfaces"][0] or each.config["networkConfig"]
        if subnet := interface["subnetwork"].text:
            path = subnet if "projects/" in subnet else f"{region}/subnetworks/{subnet.rpartition('/')[2]}"
            if network.setdefault("subnet", path) != path:
                notes.todo(interface["subnetwork"], "all nodes share one subnet, so this one was left out")
            for name in ("subnetwork", "network", "kind", "name", "aliasIpRanges"):
                notes.take(interface[name])
            network["private"] = not (interface["accessConfigs"] or interface["enableExternalIps"]) or None
        for name in ("accessConfigs", "enableExternalIps"):
            notes.take(interface[name])
    return network
