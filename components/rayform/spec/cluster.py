"""The top level of a spec and its node groups."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter, model_validator

from rayform.spec.aws import AwsGroupKeys, AwsSettings
from rayform.spec.budget import Budget
from rayform.spec.declarations import (
    ALL,
    AUTOSCALED,
    AWS,
    CLOUDS,
    GCP,
    LOCAL,
    SLURM,
    OnChange,
    check_target_takes,
    declaration,
)
from rayform.spec.findings import Finding, Key
from rayform.spec.gcp import GcpGroupKeys, GcpSettings
from rayform.spec.job import Job
from rayform.spec.local import LocalSettings
from rayform.spec.mounts import Mount, MountPoint, check_mounts
from rayform.spec.slurm import SlurmSettings
from rayform.spec.software import Additions, Files, NodePath, Software
from rayform.spec.storage import Buckets, check_storage, storage_setting
from rayform.spec.target import TargetSettings
from rayform.spec.values import Count, Many, Model, Price, Raw, Seconds, Text, matching

HEAD = "head"
TARGETS = ALL.names
MAX_GROUPS = 150
"""The head's tags hold a digest of each, and EC2 allows 50 tags."""


def _spot_shorthand(value: Any) -> Any:
    if isinstance(value, dict | Spot):
        return value
    try:
        return {} if TypeAdapter(bool).validate_python(value) else None
    except ValueError:
        raise ValueError(f"must be true, false or a mapping such as {{max_price: 1.0}}, not {value!r}") from None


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
    max_price: Annotated[
        Price | None, OnChange.NODES, AWS.elsewhere(gcp="GCP's spot prices take no bid, so remove it")
    ] = None
    """The most to pay, in dollars an hour."""
    fallback: Annotated[bool, OnChange.NODES, CLOUDS] = False
    """Use on-demand machines when no spot machine can be had."""


class Group(GcpGroupKeys, AwsGroupKeys, Additions):
    machine: Annotated[Many[Text], OnChange.NODES, AUTOSCALED] = ()
    """A machine type, or for workers a list, best first. Required on a cloud; `local` ignores it."""
    spot: Annotated[Spot | None, BeforeValidator(_spot_shorthand), OnChange.NODES, CLOUDS] = None
    """Use spot machines: `true`, or a mapping with the keys below."""
    disk_gb: Annotated[Count, Field(ge=8, le=65536), OnChange.NODES, CLOUDS] = 100
    """The size of the root disk."""
    price: Annotated[Price | None, OnChange.LIVE, AUTOSCALED] = None
    """Dollars an hour for one node with its disk, in place of the cloud's list price."""
    placement_group: Annotated[bool, OnChange.NODES, CLOUDS] = False
    """Put the group's nodes close together, in one zone."""
    fast_network: Annotated[bool, OnChange.NODES, CLOUDS] = False
    """[Set the nodes up for training together](training.md): EFA on AWS, and gVNIC and Tier 1 on GCP."""
    capacity_reservation: Annotated[Text | None, OnChange.NODES, CLOUDS] = None
    """A reservation or a Capacity Block for the first machine type: its id on AWS, its name on GCP."""
    object_store_gb: Annotated[Annotated[Count, Field(ge=1)] | None, OnChange.NODES, AUTOSCALED] = None
    """The size of Ray's object store. By default Ray takes 30% of the memory."""
    resources: Annotated[dict[Text, Count], OnChange.NODES, AUTOSCALED] = {}
    """Ray resources to add to, or put in place of, those of the machine."""
    labels: Annotated[dict[LabelKey, LabelValue], OnChange.NODES, AUTOSCALED] = {}
    """Ray node labels. Every node also has `rayform/group`."""
    node_config: Annotated[Raw, OnChange.NODES, CLOUDS] = {}
    """Raw settings for the cloud's API. Mappings merge with rayform's, and lists add to them."""

    @property
    def is_placed(self) -> bool:
        """Whether the group gets a placement group. A reservation has settled where its machines are."""
        return self.placement_group or (self.fast_network and not self.capacity_reservation)


class Head(Group):
    run_tasks: Annotated[bool, OnChange.NODES, AUTOSCALED] = False
    """Let tasks and actors use the head's CPUs and GPUs."""
    allow_spot: Annotated[bool, OnChange.LIVE, AUTOSCALED] = False
    """Accept that the cluster ends when a spot head is taken back."""


class WorkerGroup(Group):
    min: Annotated[Count, OnChange.LIVE, AUTOSCALED] = 0
    """Nodes that always run. `pulumi up` waits for them."""
    max: Annotated[Count, Field(le=10_000), OnChange.LIVE, AUTOSCALED]
    """The most nodes that the autoscaler starts."""


class Shutdown(Model):
    idle: Annotated[Seconds | None, OnChange.LIVE, AUTOSCALED] = None
    """End the cluster after this long with no job, actor, open shell or forwarded connection in use."""
    after: Annotated[Seconds | None, OnChange.LIVE, AUTOSCALED] = None
    """End the cluster this long after it started, even if it is busy."""


class ClusterSpec(Model):
    name: Annotated[Name, OnChange.CLUSTER, ALL]
    """The cluster is named from this, the stack and the project."""
    aws: Annotated[AwsSettings | None, OnChange.PER_KEY, AWS] = None
    """Run on AWS. A spec has exactly one target."""
    gcp: Annotated[GcpSettings | None, OnChange.PER_KEY, GCP] = None
    """Run on GCP."""
    slurm: Annotated[SlurmSettings | None, OnChange.PER_KEY, SLURM] = None
    """Run inside a Slurm job."""
    local: Annotated[LocalSettings | None, OnChange.PER_KEY, LOCAL] = None
    """`{}` runs the nodes as processes on this machine."""
    head: Annotated[
        Head, OnChange.PER_KEY, AUTOSCALED.elsewhere(slurm="remove it, as the job's first node is the head")
    ] = Head()
    """The head node."""
    workers: Annotated[
        dict[Name, WorkerGroup],
        Field(max_length=MAX_GROUPS),
        OnChange.PER_KEY,
        AUTOSCALED.elsewhere(slurm="use slurm.nodes"),
    ] = {}
    """Worker groups by name, at most 150."""
    software: Annotated[Software, OnChange.PER_KEY, ALL] = Software()
    """What all nodes get."""
    buckets: Annotated[Buckets, OnChange.LIVE, CLOUDS] = Buckets()
    """Rights on S3 or Cloud Storage."""
    storage: Annotated[
        bool | str, PlainValidator(storage_setting, json_schema_input_type=bool | str), OnChange.NODES, ALL
    ] = False
    """A place for results and checkpoints: `true` makes one, or give a bucket's URL or a shared folder of your own."""
    files: Annotated[
        dict[NodePath, Files], OnChange.LIVE, AUTOSCALED.elsewhere(slurm="use the cluster's shared file system")
    ] = {}
    """For each place on the nodes, a path in the project or a mapping."""
    mounts: Annotated[
        dict[MountPoint, Mount],
        OnChange.RESTART_IF_REMOVED,
        CLOUDS.elsewhere(slurm="use slurm.container.mounts", local="remove it, as local nodes see your own folders"),
    ] = {}
    """For each path on the nodes, a bucket's URL, an NFS address or a mapping. See [Mounts](storage.md#mounts)."""
    idle_timeout: Annotated[
        Seconds, OnChange.LIVE, AUTOSCALED.elsewhere(slurm="remove it, as the job keeps its nodes")
    ] = 5 * 60
    """Workers beyond a group's `min` are removed when they have been idle for this long."""
    shutdown: Annotated[Shutdown, OnChange.LIVE, AUTOSCALED.elsewhere(slurm="use slurm.time")] = Shutdown()
    """End the whole cluster, head included. Off by default, as it discards local data."""
    budget: Annotated[Budget, OnChange.LIVE, AUTOSCALED.elsewhere(slurm="use slurm.nodes and slurm.time")] = Budget()
    """Caps on what the cluster costs."""
    job: Annotated[Job | None, OnChange.LIVE, ALL] = None
    """A command that `pulumi up` starts once the cluster is ready, or a mapping with the keys below."""
    monitoring: Annotated[bool | None, OnChange.HEAD, CLOUDS | SLURM] = None
    """Run Prometheus and Grafana on the head. By default, on Slurm only; never on `local`."""
    launch: Annotated[bool, OnChange.LIVE, ALL] = True
    """With `false`, the stack stops at its outputs and you run `ray up`."""
    launch_timeout: Annotated[Seconds, OnChange.LIVE, ALL] = 30 * 60
    """How long `pulumi up` waits for the nodes, and for running work with `when_busy: wait`."""
    when_busy: Annotated[Literal["refuse", "wait", "interrupt"], OnChange.LIVE, ALL] = "refuse"
    """When an update would kill running work: `refuse`, `wait` or `interrupt`."""
    todo: Annotated[Many[Text], OnChange.LIVE, ALL] = ()
    """What `rayform import` has left for you. Each item is an error until you delete it."""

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
    def settings(self) -> TargetSettings:
        """The target's section."""
        settings: TargetSettings = getattr(self, self.target)
        return settings

    @property
    def groups(self) -> dict[str, Group]:
        """The head and then the workers by name, so that the order in a file changes nothing."""
        return {HEAD: self.head} | {name: self.workers[name] for name in sorted(self.workers) if name != HEAD}

    @property
    def storage_url(self) -> str | None:
        """The user's own place for results, if the spec names one."""
        return self.storage if isinstance(self.storage, str) else None

    @property
    def ends_itself(self) -> bool:
        after_its_job = self.job and self.job.then == "shutdown"
        return bool(self.shutdown.idle or self.shutdown.after or self.budget.total or after_its_job)

    @property
    def keeps_records(self) -> bool:
        """Whether the cluster needs a place that outlasts its head: for why it ended, its cost and its jobs."""
        return self.ends_itself or self.budget.is_set or self.job is not None

    def software_of(self, group: str) -> Additions:
        return self.software.plus(self.head if group == HEAD else self.workers[group])

    def images(self, groups: Iterable[str]) -> list[str]:
        return sorted({image for group in groups if (image := self.software_of(group).image)})

    def findings(self) -> Iterator[Finding]:
        """Mistakes that span several keys."""
        if not self.targets:
            yield Finding((), "names no target", f"add one of {', '.join(TARGETS)}")
        for extra in self.targets[1:]:
            yield Finding((extra,), f"a spec has one target, and {self.target} is set too", "remove one")
        for index, text in enumerate(self.todo):
            yield Finding(("todo", index), text.rstrip("."), "see to it, and then delete this item")
        if HEAD in self.workers:
            yield Finding(("workers", HEAD), "this name belongs to the head", "rename the group")
        has_groups = set(self.targets) <= set(declaration(ClusterSpec, "workers").targets.names)
        if has_groups and not self.workers and not self.head.run_tasks:
            yield Finding(("workers",), "no node would run tasks", "add a group, or set head.run_tasks: true")
        if self.head.spot and not self.head.allow_spot:
            cause = "the whole cluster and its jobs end when a spot head is taken back"
            yield Finding((HEAD, "spot"), cause, "remove it, or set head.allow_spot: true")
        if len(self.head.machine) > 1 or (self.head.spot and self.head.spot.fallback):
            key = "machine" if len(self.head.machine) > 1 else "spot"
            yield Finding((HEAD, key), "only workers have a fallback", "give the head one choice")
        if self.job and has_groups and not self.launch:
            yield Finding(("job",), "is started by `pulumi up`, which `launch: false` prevents", "remove one of them")
        if self.budget.is_set and has_groups and not self.launch:
            cause = "needs the prices that `pulumi up` gives the head, which `launch: false` prevents"
            yield Finding(("budget",), cause, "remove one of them")
        for name, group in self.workers.items():
            if group.min > group.max:
                yield Finding(
                    ("workers", name, "min"), f"{group.min} is more than max ({group.max})", "lower it, or raise max"
                )
        if len(self.targets) == 1:
            yield from check_target_takes(self, self.target)
            yield from self._miscased_resources()
            yield from check_storage(self.storage_url, *self.settings.STORAGE_FORM)
            if self.target in CLOUDS.names:
                yield from check_mounts(self.mounts, self.files, self.settings.STORAGE_FORM[0])
        for target in self.targets:
            yield from getattr(self, target).findings()

    def _miscased_resources(self) -> Iterator[Finding]:
        for name, group in self.groups.items():
            for resource in group.resources:
                if fault := miscased(resource):
                    yield Finding(group_key(name, "resources", resource), *fault)


def miscased(resource: str) -> tuple[str, str] | None:
    """The cause and the fix, for a name that is one of Ray's own but for its spelling."""
    meant = {"cpu": "CPU", "gpu": "GPU", "tpu": "TPU"}.get(resource.lower().removeprefix("num_").removesuffix("s"))
    if not meant or resource == meant:
        return None
    return f"{resource} is a custom resource, so no {meant} task uses it or starts such a node", f"write {meant}"


def group_key(name: str, *rest: str | int) -> Key:
    return (HEAD, *rest) if name == HEAD else ("workers", name, *rest)
