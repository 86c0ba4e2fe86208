"""What the Pulumi program, the launcher and the head say to each other.

After an upgrade a new launcher talks to an old head, so a field is never renamed, a new one has a default, and unknown
ones are ignored. PROTOCOL goes up only for a change that an older reader would misunderstand.
"""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel

from .agent.messages import Heartbeat
from .ledger import Ledger
from .paths import CONTAINER, NEXT_CONTAINER
from .prices import Billables, Caps, Prices
from .software.recipe import GroupDigests, Recipe

PROTOCOL = 2

DISK_IS_FULL_BELOW_MB = 100
HEARTBEAT_IS_OLD_AFTER = 60
_AUTOSCALER_IS_STALLED_AFTER = 60
_GROUPS_PER_TAG = 5
"""A label's value holds 63 characters."""


class Versioned(BaseModel):
    protocol: int = 1
    """Messages from format 1 have no such field."""


class Fingerprint(BaseModel):
    """Digests of the spec, not of what we render from it, so that a new release of rayform replaces no node."""

    home: str
    """Of the cluster's name and place. A change makes it another cluster."""
    everything: str
    groups: dict[str, str]
    """Of each group's machines, by the group's id."""
    software: dict[str, GroupDigests] = {}
    """By the group's name. The tags do not hold it."""
    format_1: list[dict[str, str]] = []
    """What format 1 has for `groups`, where they cover the software too. A head with one of these is up to date."""

    def to_tags(self) -> dict[str, str]:
        """Packs it into tags for the head, so that a preview can compare without connecting to it."""
        entries = [group + settings for group, settings in self.groups.items()]
        values = ["".join(entries[at : at + _GROUPS_PER_TAG]) for at in range(0, len(entries), _GROUPS_PER_TAG)]
        tags = {f"rayform-groups-{index}": value for index, value in enumerate(values)}
        return tags | {"rayform-spec": f"{self.home}-{self.everything}-{len(values)}"}

    @classmethod
    def from_tags(cls, tags: Mapping[str, str]) -> "Fingerprint | None":
        if "rayform-spec" not in tags:
            return None
        home, everything, count = tags["rayform-spec"].split("-")
        text = "".join(tags[f"rayform-groups-{index}"] for index in range(int(count)))
        groups = {text[at : at + 5]: text[at + 5 : at + 12] for at in range(0, len(text), 12)}
        return cls(home=home, everything=everything, groups=groups)


class GroupLimits(BaseModel):
    node_types: list[str] = []
    """Ray's names for the group's choices of machine and market, best first."""
    min: int = 0
    max: int


class ShutdownTimes(BaseModel):
    idle: int | None = None
    after: int | None = None


class SpecsJob(BaseModel):
    run: str
    retries: int
    ends_the_cluster: bool
    key: str
    """A digest of the command, the files and the software. `pulumi up` runs the job once for each."""
    start_within: int
    """After this many seconds, a cluster that is there for a job which nobody has started ends."""


class RunRequest(BaseModel):
    """From the launcher to the head's `start_job.py`."""

    command: str
    retries: int
    owner: str
    key: str
    again: bool


class RunAnswer(BaseModel):
    name: str
    is_new: bool
    waits_for: str = ""


class SyncedFiles(BaseModel):
    """One entry of the spec's `files`."""

    target: str
    source: str
    exclude: list[str]
    gitignore: bool
    archive: str
    digest: str


class SoftwareToSend(BaseModel):
    """A recipe without the secrets and the project's files, which the launcher adds."""

    recipe: Recipe
    requirements: dict[str, list[str]]
    """The paths of each group's requirements files. Those for all nodes are under the empty name."""
    sources: dict[str, str]
    """The digest of each folder that is installed, by its path in the project."""


class UpdatedWorker(BaseModel):
    id: str
    instance: str
    group: str
    node_type: str
    restarts: bool
    gets_new_container: bool
    docker: dict[str, Any]

    @property
    def container(self) -> str:
        return NEXT_CONTAINER if self.gets_new_container else CONTAINER


UpdateStep = Literal["prepare", "switch", "discard", "catch up"]


class WorkerUpdate(BaseModel):
    """From the launcher to the head's `update_workers.py`."""

    steps: list[UpdateStep]
    """Each begins only when all workers have finished the one before."""
    workers: list[UpdatedWorker]
    head_restarts: bool
    initialization: dict[str, list[str]]
    setup: dict[str, list[str]]
    """The commands of each node type."""
    container_script: str


class Outline(Versioned):
    """The part of the metadata that is known before any cloud resource is."""

    groups: dict[str, GroupLimits]
    fingerprint: Fingerprint
    shutdown: ShutdownTimes = ShutdownTimes()
    job: SpecsJob | None = None
    rays: str = ""
    """A specifier for the versions of Ray that will do."""
    budget: Caps = Caps()
    billables: Billables = Billables()
    reservations: dict[str, str] = {}
    """By group."""
    records_url: str | None = None
    """Where the head says why the cluster ended, and what it has cost."""

    @property
    def minimums(self) -> dict[str, int]:
        return {name: group.min for name, group in self.groups.items()}

    def for_config(self) -> dict[str, Any]:
        return self.model_dump() | {"billables": self.billables.model_dump(exclude_defaults=True)}

    def max_of(self, group: str) -> int:
        return self.groups[group].max if group in self.groups else 0


class ClusterMetadata(Outline):
    """What the launcher and the head need to know of the spec. It travels in the Ray config, where Ray ignores it."""

    ray: str
    monitoring: bool
    files: list[SyncedFiles]
    software: SoftwareToSend | None = None
    """Format 1 has the software in the config's commands."""
    tags: dict[str, str]
    jobs_url: str | None = None
    """Where the head saves the jobs that have ended."""

    @classmethod
    def in_config(cls, ray_config: Mapping[str, Any]) -> "ClusterMetadata":
        return cls.model_validate(ray_config["metadata"]["rayform"])


class Usage(BaseModel):
    cpu_percent: float
    gpu_percent: float | None
    memory_bytes: tuple[int, int]
    disk_bytes: tuple[int, int]
    """Each is what is used, and what there is."""


class RayNode(BaseModel):
    id: str
    instance: str
    node_type: str
    ip: str
    idle: bool = False
    resources: dict[str, float] = {}
    free: dict[str, float] = {}
    labels: dict[str, str] = {}
    started: float | None = None
    in_use: Usage | None = None

    def usage(self, resource: str) -> str:
        total = self.resources.get(resource, 0)
        return f"{total - self.free.get(resource, 0):g}/{total:g}"


class StartingNode(BaseModel):
    id: str
    node_type: str


class Trouble(BaseModel):
    """Why a group is not growing, as the head's supervisor last saw it."""

    refusals: dict[str, str] = {}
    """The cloud's last answer, for each node type that it would not launch."""
    seconds: float = 0
    """For how long it has refused."""
    failure: str = ""
    """Why the last node that started could not join."""
    paused: bool = False
    over_budget: str = ""


class Work(BaseModel):
    """A job or an actor."""

    kind: str
    name: str
    node: str | None = None
    is_rays_own: bool = False
    """An actor that one of Ray's libraries runs for a job, such as a Train worker."""


class LabelRule(BaseModel):
    key: str
    values: list[str]
    excludes: bool = False


class Bundle(BaseModel):
    """What a task, an actor or one part of a placement group needs of one node."""

    resources: dict[str, float]
    labels: list[LabelRule] = []


class Demand(BaseModel):
    """Work that waits. A placement group has a strategy, and needs all of its bundles at once."""

    bundles: list[Bundle]
    strategy: str = ""


class ClusterStatus(Outline):
    """The head's answer to `status.py`. Its groups and fingerprint are those of the config that the head runs."""

    ray_running: bool
    failure: str = ""
    """Why Ray is not running, if that is known."""
    dashboard_running: bool = True
    autoscaler_running: bool = False
    autoscaler_reported: bool = False
    address: str = ""
    demand: int = 0
    """How many requests wait for resources."""
    waiting: list[Demand] = []
    ending: str = ""
    """Why the cluster is ending, if it is."""
    nodes: list[RayNode] = []
    starting: list[StartingNode] = []
    troubles: dict[str, Trouble] = {}
    work: list[Work] = []
    draining: list[RayNode] = []
    disk_free_mb: int | None = None
    ledger: Ledger | None = None
    prices: Prices | None = None
    time: float = 0
    heartbeats: dict[str, Heartbeat] | None = None
    """The head's under "head", and each worker's under its node id. None if the head has no agent yet."""

    @property
    def heartbeat(self) -> Heartbeat:
        return (self.heartbeats or {}).get("head", Heartbeat())

    @property
    def agent_running(self) -> bool:
        return self.heartbeats is None or self.time - self.heartbeat.time < HEARTBEAT_IS_OLD_AFTER

    @property
    def disk_is_full(self) -> bool:
        return self.disk_free_mb is not None and self.disk_free_mb < DISK_IS_FULL_BELOW_MB

    @property
    def head_problems(self) -> list[str]:
        full = {f"the head's disk is full ({self.disk_free_mb} MB free); remove some files": self.disk_is_full}
        if not self.ray_running:
            found = full | {"; ".join(filter(None, ["Ray is not running on the head", self.failure])): True}
        else:
            silence = self.heartbeat.autoscaler_silent_for
            found = full | {
                "the autoscaler is not running; see `rayform logs`": not self.autoscaler_running,
                f"the autoscaler has done nothing for {silence:.0f} s": silence > _AUTOSCALER_IS_STALLED_AFTER,
                "the head's agent is not running; see `journalctl -u rayform-agent` there": not self.agent_running,
                "Ray's dashboard has died, so no job can be submitted; `rayform ssh -- ray stop` makes the agent"
                " start all of Ray again": not self.dashboard_running,
            }
        return [problem for problem, applies in found.items() if applies]

    def alive(self, group: str) -> int:
        return sum(node.node_type in self.groups[group].node_types for node in self.nodes)

    @property
    def joined_so_far(self) -> str:
        wanted = {name: group.min for name, group in self.groups.items() if group.min}
        joined = sum(min(count, self.alive(name)) for name, count in wanted.items())
        return f"{joined} of {sum(wanted.values())} workers joined"

    @property
    def short_groups(self) -> list[str]:
        return [name for name, group in self.groups.items() if self.alive(name) < group.min]

    @property
    def problems(self) -> list[str]:
        """All that `pulumi up` can repair or must fail on."""
        short = [f"group {name} has {self.alive(name)} of {self.groups[name].min} nodes" for name in self.short_groups]
        paused = [f"group {name} is paused" for name, trouble in self.troubles.items() if trouble.paused]
        return self.head_problems + (short + paused if self.ray_running else [])

    @property
    def usable(self) -> bool:
        running = self.autoscaler_reported and self.alive("head") > 0
        return running and not self.head_problems and not self.short_groups


class JobStatus(Versioned):
    """A Slurm head's answer to `head_duties.py`."""

    count: int
    """How many nodes the job has."""
    nodes: list[RayNode]
    work: list[Work]
    waiting: list[Demand] = []
