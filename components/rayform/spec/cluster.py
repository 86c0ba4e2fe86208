"""The top level of a spec and its node groups."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from rayform.spec.aws import AmiId, AwsSettings
from rayform.spec.gcp import GcpSettings, Gpu, VmImage
from rayform.spec.problems import Key, Problem
from rayform.spec.software import Additions, Files, NodePath, Software
from rayform.spec.values import Count, Many, MaybeOutput, Model, Price, Raw, Seconds, Text, matching

HEAD = "head"
TARGETS = ("aws", "gcp", "local")
_ONE_TARGET_ONLY = {"ami": "aws", "gpu": "gcp", "local_ssds": "gcp", "vm_image": "gcp"}


def _spot_shorthand(value: Any) -> Any:
    if isinstance(value, dict | Spot):
        return value
    try:
        return {} if TypeAdapter(bool).validate_python(value) else None
    except ValueError:
        raise ValueError("must be true, false or a mapping such as {max_price: 1.0}") from None


def normal_bucket_path(text: str) -> str:
    """`bucket` or `bucket/prefix`, from the ways in which people write either."""
    return text.removeprefix("s3://").removeprefix("gs://").removesuffix("/*").rstrip("/")


Name = Annotated[
    Text,
    matching(
        r"(?=.{1,40}$)[a-z][a-z0-9]*([_-][a-z0-9]+)*",
        "a name: use up to 40 lower-case letters and digits, starting with a letter, joined by single - or _",
    ),
]
BucketPath = Annotated[
    Text,
    AfterValidator(normal_bucket_path),
    matching(r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9](/[^\0-\x1f]+)?", "a bucket name with an optional /prefix"),
]
_LABEL = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_LABEL_RULE = "up to 63 letters, digits and -_., with a letter or digit at each end"
LabelKey = Annotated[Text, matching(rf"([a-z0-9.-]{{1,253}}/)?{_LABEL}", f"a Ray label: use {_LABEL_RULE}")]
LabelValue = Annotated[Text, matching(f"({_LABEL})?", f"a Ray label value: use {_LABEL_RULE}")]


class Spot(Model):
    max_price: Price | None = None
    fallback: bool = False


class Group(Additions):
    machine: Many[Text] = ()
    spot: Annotated[Spot | None, BeforeValidator(_spot_shorthand)] = None
    disk_gb: Annotated[Count, Field(ge=8, le=65536)] = 100
    ami: MaybeOutput[AmiId] | None = None
    vm_image: MaybeOutput[VmImage] | None = None
    gpu: Gpu | None = None
    local_ssds: Count = 0
    placement_group: bool = False
    capacity_reservation: Text | None = None
    object_store_gb: Annotated[Count, Field(ge=1)] | None = None
    resources: dict[Text, Count] = {}
    labels: dict[LabelKey, LabelValue] = {}
    node_config: Raw = {}


class Head(Group):
    run_tasks: bool = False
    allow_spot: bool = False


class WorkerGroup(Group):
    min: Count = 0
    max: Annotated[Count, Field(le=10_000)]


class Buckets(Model):
    read: MaybeOutput[Many[MaybeOutput[BucketPath]]] = ()
    write: MaybeOutput[Many[MaybeOutput[BucketPath]]] = ()


class LocalSettings(Model):
    pass


class ClusterSpec(Model):
    name: Name
    aws: AwsSettings | None = None
    gcp: GcpSettings | None = None
    local: LocalSettings | None = None
    head: Head = Head()
    workers: dict[Name, WorkerGroup] = {}
    software: Software = Software()
    buckets: Buckets = Buckets()
    files: dict[NodePath, Files] = {}
    idle_timeout: Seconds = 5 * 60
    launch: bool = True
    launch_timeout: Seconds = 30 * 60
    when_busy: Literal["refuse", "interrupt"] = "refuse"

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
        if not self.workers and not self.head.run_tasks:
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
        for section in filter(None, [self.aws, self.gcp]):
            yield from section.problems()


def group_key(name: str, *rest: str | int) -> Key:
    return (HEAD, *rest) if name == HEAD else ("workers", name, *rest)
