"""A stack's cluster as the daily commands see it, whether it is running or has ended."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rayform.client.connection import Connection
from rayform.client.health import Health
from rayform.client.places import NotThereError, Place
from rayform.core.errors import LaunchError
from rayform.core.times import moment
from rayform.node.agent.messages import BUDGET_USED_UP
from rayform.node.history import LIFE, SUMMARIES, Life, output_key
from rayform.node.jobs import JobSummary
from rayform.node.prices import dollars


class NoHeadError(LaunchError):
    def __init__(self, message: str, life: Life | None) -> None:
        super().__init__(message)
        self.life = life


@dataclass(frozen=True)
class Head:
    connection: Connection
    token: str
    ports: Mapping[str, int]
    """Those of the dashboard and the monitoring, on its loopback."""


@dataclass(frozen=True)
class Urls:
    storage: str | None
    records: str | None
    jobs: str | None


class Cluster(ABC):
    name: str
    urls: Urls
    logs: str
    """Ray's log folder on a node, as shell text."""
    main_log: str
    ends_when_idle = False

    @abstractmethod
    def head(self) -> Head:
        """Looks for it anew at each call, and raises NoHeadError if there is none."""

    @abstractmethod
    def worker(self, name: str) -> Connection:
        """Takes what `rayform status` shows of a node: its name, its address or its group."""

    @abstractmethod
    def health(self) -> Health: ...

    @abstractmethod
    def place(self, url: str) -> Place:
        """Opens one of the `urls`, which needs no running node."""

    def up_to_date_head(self) -> str | None:
        """The head's id, if it is known to run what the stack had saved when this was opened."""
        return None

    def outdated(self, project: Path) -> dict[str, str]:
        """The project's paths of which the nodes have another version, each with the reason."""
        return {}

    def node(self, name: str | None) -> Connection:
        return self.worker(name) if name and name != "head" else self.head().connection

    def no_head(self, what_is_missing: str, fix: str) -> NoHeadError:
        life, why = None, ""
        try:
            with suppress(NotThereError), self._fetched(self.urls.records, LIFE) as file:
                life = Life.model_validate_json(file.read_bytes())
        except LaunchError as error:
            why = f" Why it ended is not known: {error}."
        if life and life.ended:
            why = f" It ended {moment(life.ended)}, because {life.because}."
            why += f" It had cost {dollars(life.dollars)}." if life.dollars else ""
            fix = "Raise the budget, and run `pulumi up`." if life.because.startswith(BUDGET_USED_UP) else fix
        elif life:
            why = " It did not end itself, so somebody else or the cloud has removed it."
        return NoHeadError(f"{self.name} has no {what_is_missing}.{why} {fix}", life if life and life.ended else None)

    def saved_jobs(self) -> list[JobSummary]:
        with suppress(NotThereError), self._fetched(self.urls.jobs, SUMMARIES) as folder:
            return [JobSummary.model_validate_json(file.read_bytes()) for file in folder.glob("*.json")]
        return []

    def saved_output(self, job: JobSummary) -> str:
        with suppress(NotThereError), self._fetched(self.urls.jobs, output_key(job)) as file:
            return file.read_text(errors="replace")
        return ""

    @contextmanager
    def _fetched(self, url: str | None, path: str) -> Iterator[Path]:
        if not url:
            raise NotThereError(path)
        with tempfile.TemporaryDirectory() as folder:
            self.place(url).download(path, Path(folder, "copy"))
            yield Path(folder, "copy")
