"""GCP's part of the Ray config."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from rayform.core.machines import Choice, Machine, choices
from rayform.core.names import records_bucket
from rayform.core.plan import Contents, NodeMount, NodeType, RayConfig, TargetConfig, ssh_auth
from rayform.core.reservations import Reservation
from rayform.gcp import names, prices
from rayform.gcp.catalog import boot_disk_type, equipped, gpu_type, is_placed, known_machine, takes_tier_1
from rayform.render.config import example_yaml
from rayform.spec import HEAD, ClusterSpec, GcpSettings, Group

AUTOSCALER_SDK = "google-api-python-client"

_FAMILIES = {
    ("x86_64", False): "ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64",
    ("arm64", False): "ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-arm64",
    ("x86_64", True): "deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2404-nvidia-580",
    ("arm64", True): "ubuntu-os-accelerator-images/global/images/family/ubuntu-accelerator-2404-arm64-with-nvidia-580",
}
_TPU_FAMILY, _TPU7X_FAMILY = "ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e", "ubuntu-accel-2404-amd64-tpu-tpu7x"
# Beside those with GPUs or TPUs, these machines must stop for their host's maintenance.
_NO_MIGRATION = re.compile(r"^(h3|h4d)-|-metal$")


@dataclass(frozen=True)
class ClusterIds:
    """What Pulumi made or looked up."""

    subnet: str
    head_account: str
    worker_account: str
    public_key: str
    images: Mapping[str, str]
    """By node type."""
    reservations: Mapping[str, Reservation] = field(default_factory=dict)
    """By group."""
    addresses: Mapping[str, str] = field(default_factory=dict)
    """Those of the Filestore instances, by where they are mounted."""


def settings(spec: ClusterSpec) -> GcpSettings:
    assert spec.gcp
    return spec.gcp


def default_image(machine: Machine) -> str:
    if machine.tpus:
        family = _TPU7X_FAMILY if machine.tpu_type.startswith("v7x") else _TPU_FAMILY
        return f"projects/ubuntu-os-accelerator-images/global/images/family/{family}"
    return f"projects/{_FAMILIES[machine.architecture, machine.gpus > 0]}"


def auth(gcp: GcpSettings, cluster: str) -> RayConfig:
    proxy = (
        f"gcloud compute start-iap-tunnel %h %p --listen-on-stdin --project={gcp.project} --zone={gcp.zone}"
        " --verbosity=error"
    )
    return ssh_auth(cluster, gcp.ssh_user, None if gcp.ssh_from else proxy)


def storage_url(spec: ClusterSpec, cluster: str) -> str | None:
    gcp = settings(spec)
    return f"gs://{names.bucket(cluster, gcp.project, gcp.region)}" if spec.storage is True else spec.storage_url


def records_url(spec: ClusterSpec, cluster: str) -> str | None:
    gcp = settings(spec)
    return f"gs://{records_bucket(names.bucket(cluster, gcp.project, gcp.region))}" if spec.keeps_records else None


def without_ids(spec: ClusterSpec, machines: Mapping[str, Machine]) -> TargetConfig:
    """The part of the target's config that needs no resource."""
    return TargetConfig(
        provider={},
        auth={},
        node_types=[
            NodeType(
                each.name, each.group, equipped(machines[each.machine], spec.groups[each.group]), {}, bool(each.spot)
            )
            for each in choices(spec)
        ],
        tags=settings(spec).labels,
        billables=prices.billables(spec),
        autoscaler_packages=[AUTOSCALER_SDK],
        scratch_model="nvme_card[0-9]*",
        credential_helper=lambda image: ("gce",) if names.repository(image) else (),
    )


def target_config(spec: ClusterSpec, cluster: str, machines: Mapping[str, Machine], ids: ClusterIds) -> TargetConfig:
    gcp, known = settings(spec), without_ids(spec, machines)
    return replace(
        known,
        provider={
            # With `type: gcp`, every `ray` command grants an account of Ray's own admin roles on the project.
            "type": "external",
            "module": "rayform.gcp.provider.GcpNodeProvider",
            "project_id": gcp.project,
            "region": gcp.region,
            "availability_zone": gcp.zone,
            "cache_stopped_nodes": False,
            "use_internal_ips": gcp.network.private or not gcp.ssh_from,
        },
        auth=auth(gcp, cluster),
        node_types=[
            replace(node_type, node_config=_node_config(spec, cluster, choice, machines[choice.machine], ids))
            for node_type, choice in zip(known.node_types, choices(spec), strict=True)
        ],
        mounts=NodeMount.all_of(spec.mounts, ids.addresses),
        storage_url=storage_url(spec, cluster),
        records_url=records_url(spec, cluster),
    )


def _node_config(spec: ClusterSpec, cluster: str, choice: Choice, machine: Machine, ids: ClusterIds) -> RayConfig:
    gcp, group = settings(spec), spec.groups[choice.group]
    interface: dict[str, Any] = {"subnetwork": ids.subnet}
    if group.fast_network and not choice.machine.endswith("-metal"):  # Those have a fast one of their own.
        interface["nicType"] = "GVNIC"
    if not gcp.network.private:
        interface["accessConfigs"] = [{"name": "External NAT", "type": "ONE_TO_ONE_NAT"}]
    metadata = {
        "ssh-keys": f"{gcp.ssh_user}:{ids.public_key}",
        "enable-oslogin": "FALSE",
        "block-project-ssh-keys": "TRUE",
    }
    account = ids.head_account if choice.group == HEAD else ids.worker_account
    can_migrate = not (machine.gpus or machine.tpus or group.gpu or _NO_MIGRATION.search(choice.machine))
    reserved = ids.reservations.get(choice.group) if choice.reservation else None
    config: dict[str, Any] = {
        "machineType": choice.machine,
        "disks": _disks(gcp, cluster, group, choice, ids.images[choice.name]),
        "networkInterfaces": [interface],
        "serviceAccounts": [{"email": account, "scopes": ["https://www.googleapis.com/auth/cloud-platform"]}],
        "metadata": {"items": [{"key": key, "value": value} for key, value in metadata.items()]},
        "scheduling": _scheduling(choice, can_migrate, is_bound=bool(reserved and reserved.is_prepaid)),
        "labels": dict(gcp.labels),
    }
    if group.gpu and not machine.gpus:
        config["guestAccelerators"] = [
            {"acceleratorType": gpu_type(group.gpu.type), "acceleratorCount": group.gpu.count}
        ]
    if group.fast_network and takes_tier_1(machine):
        config["networkPerformanceConfig"] = {"totalEgressBandwidthTier": "TIER_1"}
    if is_placed(group):
        policy = names.resource_name(cluster, choice.group)
        config["resourcePolicies"] = [f"projects/{gcp.project}/regions/{gcp.region}/resourcePolicies/{policy}"]
    if choice.reservation:
        config["reservationAffinity"] = {
            "consumeReservationType": "SPECIFIC_RESERVATION",
            "key": "compute.googleapis.com/reservation-name",
            "values": [choice.reservation],
        }
    return config


def _disks(gcp: GcpSettings, cluster: str, group: Group, choice: Choice, image: str) -> list[dict[str, Any]]:
    types = f"zones/{gcp.zone}/diskTypes"
    boot = {
        "sourceImage": image,
        "diskSizeGb": group.disk_gb,
        "diskType": f"{types}/{boot_disk_type(choice.machine)}",
        "labels": {**gcp.labels, "ray-cluster-name": cluster},
    }
    local = {"type": "SCRATCH", "interface": "NVME", "initializeParams": {"diskType": f"{types}/local-ssd"}}
    disks: list[dict[str, Any]] = [
        {"boot": True, "type": "PERSISTENT", "initializeParams": boot},
        *[local] * group.local_ssds,
    ]
    return [disk | {"autoDelete": True} for disk in disks]


def _scheduling(choice: Choice, can_migrate: bool, is_bound: bool) -> RayConfig:
    if is_bound:
        return {
            "provisioningModel": "RESERVATION_BOUND",
            "instanceTerminationAction": "DELETE",
            "onHostMaintenance": "TERMINATE",
        }
    if choice.spot:
        # Ray never sees a stopped machine again, and its disk would bill for ever.
        return {
            "provisioningModel": "SPOT",
            "instanceTerminationAction": "DELETE",
            "automaticRestart": False,
            "onHostMaintenance": "TERMINATE",
        }
    return {"provisioningModel": "STANDARD"} | ({} if can_migrate else {"onHostMaintenance": "TERMINATE"})


def example(spec: ClusterSpec, cluster: str) -> TargetConfig:
    gcp = settings(spec)
    machines = {each.machine: machine for each in choices(spec) if (machine := known_machine(each.machine))}

    def account(kind: str) -> str:
        made = f"{names.account_id(cluster, kind)}@{gcp.project}.iam.gserviceaccount.com"
        return str(getattr(gcp.identity, f"{kind}_account") or made)

    def image(group: Group, machine: str) -> str:
        return str(group.vm_image or default_image(equipped(machines[machine], group)))

    ids = ClusterIds(
        subnet=str(gcp.network.subnet or f"projects/{gcp.project}/regions/{gcp.region}/subnetworks/{cluster}-nodes"),
        head_account=account("head"),
        worker_account=account("worker"),
        public_key="ssh-ed25519 AAAAexample",
        images={each.name: image(spec.groups[each.group], each.machine) for each in choices(spec)},
        addresses={path: "10.0.0.2:/example" for path, each in spec.mounts.items() if each.filestore},
    )
    return target_config(spec, cluster, machines, ids)


def render(spec: ClusterSpec, cluster: str, contents: Contents) -> str:
    return example_yaml(spec, cluster, example(spec, cluster), contents)
