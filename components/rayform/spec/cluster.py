"""The top level of a spec and its node groups."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter, model_validator

from rayform.spec.aws import AmiId, AwsSettings
from rayform.spec.gcp import GcpSettings, Gpu, VmImage
from rayform.spec.problems import Key, Problem
from rayform.spec.slurm import SlurmSettings
from rayform.spec.software import Additions, Files, NodePath, Software
from rayform.spec.storage import Buckets, check_storage, storage_setting
from rayform.spec.values import Count, Many, MaybeOutput, Model, Price, Raw, Seconds, Text, matching

HEAD = "head"
TARGETS = ("aws", "gcp", "slurm", "local")
MAX_GROUPS = 150
"""The head's tags hold a digest of each, and EC2 allows 50 tags."""
_ONE_TARGET_ONLY = {"ami": "aws", "gpu": "gcp", "local_ssds": "gcp", "vm_image": "gcp"}


def _spot_shorthand(value: Any) -> Any:
    if isinstance(value, dict | Spot):
        return value
    try:
        return {} if TypeAdapter(bool).validate_python(value) else None
    except ValueError:
        raise ValueError("must be true, false or a mapping such as {max_price: 1.0}") from None


Name = Annotated[
    Text,
    matching(
        r"(?=.{1,40}$)[a-z][a-z0-9]*([_-][a-z0-9]+)*",
        "a name: use up to 40 lower-case letters and digits, starting with a letter, joined by single - or _",
    ),
]
_LABEL = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_LABEL_RULE = "up to 63 letters, digits and -_., with a letter or digit at each end"
LabelKey = Annotated[Text, matching(rf"([a-z0-9.-]{{1,253}}/)?{_LABEL}", f"a Ray label: use {_LABEL_RULE}")]
LabelValue = Annotated[Text, matching(f"({_LABEL})?", f"a Ray label value: use {_LABEL_RULE}")]


class Spot(Model):
    max_price: Price | None = None
    """The most to pay, in dollars an hour. AWS only."""
    fallback: bool = False
    """Use on-demand machines when no spot machine can be had."""


class Group(Additions):
    machine: Many[Text] = ()
    """A machine type, or for workers a list, best first. Required on a cloud; `local` ignores it."""
    spot: Annotated[Spot | None, BeforeValidator(_spot_shorthand)] = None
    """`true`, or a mapping."""
    disk_gb: Annotated[Count, Field(ge=8, le=65536)] = 100
    """The size of the root disk."""
    ami: MaybeOutput[AmiId] | None = None
    """Your own AMI. AWS only."""
    vm_image: MaybeOutput[VmImage] | None = None
    """Your own image or image family, as `projects/P/global/images/[family/]NAME`. GCP only."""
    gpu: Gpu | None = None
    """GPUs to attach, such as `T4` or a mapping. GCP only."""
    local_ssds: Count = 0
    """Local SSDs of 375 GB, for the scratch folder. GCP only."""
    placement_group: bool = False
    """Put the group's nodes close together, in one zone."""
    capacity_reservation: Text | None = None
    """A reservation for the first machine type: its id on AWS, its name on GCP."""
    object_store_gb: Annotated[Count, Field(ge=1)] | None = None
    """The size of Ray's object store. By default Ray takes 30% of the memory."""
    resources: dict[Text, Count] = {}
    """Ray resources, over those that follow from the machine."""
    labels: dict[LabelKey, LabelValue] = {}
    """Ray node labels. Every node also has `rayform/group`."""
    node_config: Raw = {}
    """Raw settings for the cloud's API. Mappings merge with rayform's, and lists add to them."""


class Head(Group):
    run_tasks: bool = False
    """Let tasks and actors use the head's CPUs and GPUs."""
    allow_spot: bool = False
    """Accept that the cluster ends when a spot head is taken back."""


class WorkerGroup(Group):
    min: Count = 0
    """Nodes that always run. `pulumi up` waits for them."""
    max: Annotated[Count, Field(le=10_000)]
    """The most nodes that the autoscaler starts."""


class Shutdown(Model):
    idle: Seconds | None = None
    """End the cluster after this long with no job or actor."""
    after: Seconds | None = None
    """End the cluster this long after it started, even if it is busy."""


class LocalSettings(Model):
    pass


class ClusterSpec(Model):
    name: Name
    """The cluster is named from this, the stack and the project."""
    aws: AwsSettings | None = None
    """Run on AWS. A spec has exactly one target."""
    gcp: GcpSettings | None = None
    """Run on GCP."""
    slurm: SlurmSettings | None = None
    """Run inside a Slurm job."""
    local: LocalSettings | None = None
    """`{}` runs the nodes as processes on this machine."""
    head: Head = Head()
    """The head node."""
    workers: Annotated[dict[Name, WorkerGroup], Field(max_length=MAX_GROUPS)] = {}
    """Worker groups by name, at most 150."""
    software: Software = Software()
    """What all nodes get."""
    buckets: Buckets = Buckets()
    """Rights on S3 or Cloud Storage."""
    storage: Annotated[bool | str, PlainValidator(storage_setting, json_schema_input_type=bool | str)] = False
    """A place for results and checkpoints: `true` makes one, or give a bucket's URL or a shared folder of your own."""
    files: dict[NodePath, Files] = {}
    """For each place on the nodes, a path in the project or a mapping."""
    idle_timeout: Seconds = 5 * 60
    """Workers above `min` go after being idle for this long."""
    shutdown: Shutdown = Shutdown()
    """End the whole cluster, head included. Off by default, as it discards local data."""
    monitoring: bool | None = None
    """Run Prometheus and Grafana on the head. By default, on Slurm only; never on `local`."""
    launch: bool = True
    """With `false`, the stack stops at its outputs and you run `ray up`."""
    launch_timeout: Seconds = 30 * 60
    """How long `pulumi up` waits for the nodes, and for running work with `when_busy: wait`."""
    when_busy: Literal["refuse", "wait", "interrupt"] = "refuse"
    """When an update would kill running work: `refuse`, `wait` or `interrupt`."""

    @model_validator(mode="before")
    @classmethod
    def _a_bare_target_key_selects_it(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: {} if key in TARGETS and value is None else value for key, value in data.items()}

    @property
    def targets(self) -> list[str]:
        return [target for target in TARGETS if getattr(self, target) is not None]

    @property
    def target(self) -> str:
        return self.targets[0]

    @property
    def groups(self) -> dict[str, Group]:
        """The head and then the workers by name, so that the order in a file changes nothing."""
        return {HEAD: self.head} | {name: self.workers[name] for name in sorted(self.workers) if name != HEAD}

    @property
    def storage_url(self) -> str | None:
        """The user's own place for results, if the spec names one."""
        return self.storage if isinstance(self.storage, str) else None

    def software_of(self, group: str) -> Additions:
        return self.software.plus(self.head if group == HEAD else self.workers[group])

    def images(self, groups: Iterable[str]) -> list[str]:
        return sorted({image for group in groups if (image := self.software_of(group).image)})

    def problems(self) -> Iterator[Problem]:
        """Mistakes that span several keys."""
        if not self.targets:
            yield Problem((), f"names no target; add one of {', '.join(TARGETS)}")
        for extra in self.targets[1:]:
            yield Problem((extra,), f"a spec has one target, and {self.target} is set too; remove one")
        if HEAD in self.workers:
            yield Problem(("workers", HEAD), "this name belongs to the head; rename the group")
        if not self.workers and not self.head.run_tasks and not self.slurm:
            yield Problem(("workers",), "no node would run tasks; add a group, or set head.run_tasks: true")
        if self.head.spot and not self.head.allow_spot:
            cause = "the whole cluster and its jobs end when a spot head is taken back"
            yield Problem((HEAD, "spot"), f"{cause}; remove it, or set head.allow_spot: true")
        if len(self.head.machine) > 1 or (self.head.spot and self.head.spot.fallback):
            key = "machine" if len(self.head.machine) > 1 else "spot"
            yield Problem((HEAD, key), "only workers have a fallback; give the head one choice")
        for name, group in self.workers.items():
            if group.min > group.max:
                yield Problem(("workers", name, "min"), f"{group.min} is more than max ({group.max})")
        for name, each in self.groups.items():
            for key, target in _ONE_TARGET_ONLY.items():
                if getattr(each, key) not in (None, 0) and self.targets and target not in self.targets:
                    yield Problem(group_key(name, key), f"is for the {target} target only; remove it")
        if len(self.targets) == 1 and self.storage_url:
            yield from check_storage(self.storage_url, self.target)
        for section in filter(None, [self.aws, self.gcp, self.slurm]):
            yield from section.problems()


def group_key(name: str, *rest: str | int) -> Key:
    return (HEAD, *rest) if name == HEAD else ("workers", name, *rest)
