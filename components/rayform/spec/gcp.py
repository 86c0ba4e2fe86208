"""The `gcp` section, and the keys that only groups on GCP have."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from rayform.spec.networks import Cidr, Revision, SshSource, SshUser
from rayform.spec.problems import Problem
from rayform.spec.values import Count, Many, MaybeOutput, Model, Text, matching


def _relative(link: str) -> str:
    return link[link.index("projects/") :] if "projects/" in link else link


def _label_key(key: str) -> str:
    if key.startswith(("ray-", "rayform-")):
        raise ValueError("is reserved: Ray finds its nodes by ray-* labels")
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
    type: Text
    """A model such as `T4`, or Google's name such as `nvidia-tesla-t4`."""
    count: Annotated[Count, Field(ge=1)] = 1
    """GPUs for each node."""

    @model_validator(mode="before")
    @classmethod
    def _a_name_stands_for_one(cls, data: Any) -> Any:
        return {"type": data} if isinstance(data, str) else data


class GcpNetwork(Model):
    cidr: Cidr = "10.42.0.0/16"
    """The new subnet's range."""
    private: bool = False
    """No public addresses. A new network gets Cloud NAT."""
    subnet: MaybeOutput[SubnetPath] | None = None
    """Your own subnet, as `projects/P/regions/R/subnetworks/NAME`, in a Shared VPC too."""
    firewall: bool = True
    """`false` if the owner of your subnet provides the firewall rules."""


class GcpIdentity(Model):
    roles: Many[MaybeOutput[Role]] = ()
    """Project roles for both accounts."""
    head_roles: Many[MaybeOutput[Role]] = ()
    """Project roles for the head's account."""
    worker_roles: Many[MaybeOutput[Role]] = ()
    """Project roles for the workers' account."""
    head_account: MaybeOutput[Account] | None = None
    """An existing service account's address. It gets the usual grants."""
    worker_account: MaybeOutput[Account] | None = None
    """The same, for workers."""
    grant_images: bool = True
    """`false` if you cannot change the policy of the images' repository, or of another project's `vm_image`."""


class GcpSettings(Model):
    project: Annotated[Text, matching(r"([a-z0-9.-]+:)?[a-z][a-z0-9-]{4,28}[a-z0-9]", "a project id")]
    """The project's id."""
    zone: Annotated[Text, matching(r"[a-z]+-[a-z]+\d+-[a-z]", "a zone such as us-east1-c")]
    """Such as `us-east1-c`. Ray uses one zone."""
    network: GcpNetwork = GcpNetwork()
    """The network."""
    ssh_from: Many[SshSource] = ()
    """Ranges that may use SSH. With none, SSH goes through IAP."""
    ssh_user: SshUser = "ubuntu"
    """The machine image's user."""
    identity: GcpIdentity = GcpIdentity()
    """What the nodes may do."""
    image_revision: Revision = "1"
    """Any change to it moves to the newest machine images."""
    labels: dict[LabelKey, LabelValue] = {}
    """Labels for instances and their disks."""

    @property
    def region(self) -> str:
        return self.zone.rpartition("-")[0]

    def problems(self) -> Iterator[Problem]:
        network = self.network
        if network.subnet is None and not network.firewall:
            yield Problem(("gcp", "network", "firewall"), "a new network needs its rules; remove this, or set subnet")
        if network.subnet is not None and "cidr" in network.model_fields_set:
            yield Problem(("gcp", "network", "cidr"), "has no effect on your own subnet; remove it")
        if isinstance(network.subnet, str) and f"/regions/{self.region}/" not in network.subnet:
            yield Problem(("gcp", "network", "subnet"), f"is not in {self.region}, the zone's region; change one")
