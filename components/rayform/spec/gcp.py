"""The `gcp` section, and the keys that only groups on GCP have."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from rayform.spec.declarations import GCP, OnChange
from rayform.spec.findings import Finding, InvalidValueError
from rayform.spec.networks import Cidr, Revision, SshSource, SshUser
from rayform.spec.storage import BUCKET_PATH
from rayform.spec.target import DigestSlots, TargetSettings
from rayform.spec.values import Count, Many, MaybeOutput, Model, Text, matching


def _relative(link: str) -> str:
    return link[link.index("projects/") :] if "projects/" in link else link


def _label_key(key: str) -> str:
    if key.startswith(("ray-", "rayform-")):
        raise InvalidValueError("is reserved: Ray finds its nodes by ray-* labels", "rename it")
    return key


Link = Annotated[Text, AfterValidator(_relative)]
SubnetPath = Annotated[
    Link, matching(r"projects/[^/]+/regions/[^/]+/subnetworks/[^/]+", "like projects/P/regions/R/subnetworks/NAME")
]
VmImage = Annotated[
    Link, matching(r"projects/[^/]+/global/images/(family/)?[^/]+", "like projects/P/global/images/[family/]NAME")
]
Role = Annotated[
    Text, matching(r"((projects|organizations)/[^/]+/)?roles/[\w.]+", "a role such as roles/bigquery.user")
]
Account = Annotated[Text, matching(r"[\w-]+@[\w.-]+\.gserviceaccount\.com", "a service account's email address")]
_LABEL_RULE = "up to 63 lower-case letters, digits, - and _"
LabelKey = Annotated[
    Text, matching(r"[a-z][a-z0-9_-]{0,62}", f"a label: use {_LABEL_RULE}"), AfterValidator(_label_key)
]
LabelValue = Annotated[Text, matching(r"[a-z0-9_-]{0,63}", f"a label value: use {_LABEL_RULE}")]


class Gpu(Model):
    type: Annotated[Text, OnChange.NODES, GCP]
    """A model such as `T4`, or Google's name such as `nvidia-tesla-t4`."""
    count: Annotated[Count, Field(ge=1), OnChange.NODES, GCP] = 1
    """GPUs for each node."""

    @model_validator(mode="before")
    @classmethod
    def _a_name_stands_for_one(cls, data: Any) -> Any:
        return {"type": data} if isinstance(data, str) else data


class GcpNetwork(Model):
    cidr: Annotated[Cidr, OnChange.CLUSTER, GCP] = "10.42.0.0/16"
    """The new subnet's range."""
    private: Annotated[bool, OnChange.CLUSTER, GCP] = False
    """No public addresses. A new network gets Cloud NAT."""
    subnet: Annotated[MaybeOutput[SubnetPath] | None, OnChange.CLUSTER, GCP] = None
    """Your own subnet, as `projects/P/regions/R/subnetworks/NAME`, in a Shared VPC too."""
    firewall: Annotated[bool, OnChange.LIVE, GCP] = True
    """`false` if the owner of your subnet provides the firewall rules."""


class GcpIdentity(Model):
    roles: Annotated[Many[MaybeOutput[Role]], OnChange.LIVE, GCP] = ()
    """Project roles for both accounts."""
    head_roles: Annotated[Many[MaybeOutput[Role]], OnChange.LIVE, GCP] = ()
    """Project roles for the head's account."""
    worker_roles: Annotated[Many[MaybeOutput[Role]], OnChange.LIVE, GCP] = ()
    """Project roles for the workers' account."""
    head_account: Annotated[MaybeOutput[Account] | None, OnChange.HEAD, GCP] = None
    """An existing service account's address. It gets the usual grants."""
    worker_account: Annotated[MaybeOutput[Account] | None, OnChange.WORKERS, GCP] = None
    """An existing service account for the workers. It gets the usual grants."""
    grant_images: Annotated[bool, OnChange.LIVE, GCP] = True
    """`false` if you cannot change the policy of the images' repository, or of another project's `vm_image`."""


class GcpGroupKeys(Model):
    vm_image: Annotated[MaybeOutput[VmImage] | None, OnChange.NODES, GCP] = None
    """Your own image or image family, as `projects/P/global/images/[family/]NAME`."""
    gpu: Annotated[Gpu | None, OnChange.NODES, GCP] = None
    """GPUs to attach, such as `T4` or a mapping."""
    local_ssds: Annotated[Count, OnChange.NODES, GCP] = 0
    """Local SSDs of 375 GB, for the scratch folder."""


class GcpSettings(TargetSettings):
    STORAGE_FORM = (f"gs://{BUCKET_PATH}", "a URL such as gs://my-bucket/results")
    DIGEST_SLOTS = DigestSlots(location=(None, "project", "zone", None), identity=(None, "account"))

    project: Annotated[
        Text, matching(r"([a-z0-9.-]+:)?[a-z][a-z0-9-]{4,28}[a-z0-9]", "a project id"), OnChange.CLUSTER, GCP
    ]
    """The project's id."""
    zone: Annotated[Text, matching(r"[a-z]+-[a-z]+\d+-[a-z]", "a zone such as us-east1-c"), OnChange.CLUSTER, GCP]
    """The zone, such as `us-east1-c`. All nodes are in that one zone."""
    network: Annotated[GcpNetwork, OnChange.PER_KEY, GCP] = GcpNetwork()
    """The network."""
    ssh_from: Annotated[Many[SshSource], OnChange.LIVE, GCP] = ()
    """Ranges that may use SSH. With none, SSH goes through IAP."""
    ssh_user: Annotated[SshUser, OnChange.NODES, GCP] = "ubuntu"
    """The machine image's user."""
    identity: Annotated[GcpIdentity, OnChange.PER_KEY, GCP] = GcpIdentity()
    """What the nodes may do."""
    image_revision: Annotated[Revision, OnChange.NODES_ON_NEWEST_IMAGE, GCP] = "1"
    """Change this to any other value to move to the newest machine images."""
    labels: Annotated[dict[LabelKey, LabelValue], OnChange.LIVE, GCP] = {}
    """Labels for instances and their disks."""

    @property
    def region(self) -> str:
        return self.zone.rpartition("-")[0]

    @staticmethod
    def has_fixed_image(group: Mapping[str, Any]) -> bool:
        return "vm_image" in group and "/family/" not in group["vm_image"]

    def findings(self) -> Iterator[Finding]:
        network = self.network
        if network.subnet is None and not network.firewall:
            yield Finding(("gcp", "network", "firewall"), "a new network needs its rules", "remove this, or set subnet")
        if network.subnet is not None and "cidr" in network.model_fields_set:
            yield Finding(("gcp", "network", "cidr"), "has no effect on your own subnet", "remove it")
        if isinstance(network.subnet, str) and f"/regions/{self.region}/" not in network.subnet:
            yield Finding(
                ("gcp", "network", "subnet"),
                f"{network.subnet} is not in {self.region}, the zone's region",
                "change one",
            )
