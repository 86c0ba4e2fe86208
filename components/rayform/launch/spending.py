"""The launcher's part in what a cluster costs: it looks prices up, and carries the ledger from one head to the next."""

import contextlib
import math
import tempfile
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from rayform.core.cost import Estimate
from rayform.core.errors import LaunchError
from rayform.core.names import digest
from rayform.launch.fleet import Fleet, Node
from rayform.launch.head_client import HeadClient, HeadError
from rayform.launch.request import Request, Secrets
from rayform.launch.workspace import Workspace
from rayform.node import atomic
from rayform.node.agent.messages import ENDING_NOTICE
from rayform.node.ledger import LEDGER, Billed, Ledger
from rayform.node.prices import EVERY_ZONE, PRICES, NodePrice, Prices, dollars

_HOURLY_TAG, _TOTAL_TAG = "rayform-hourly", "rayform-budget-total"
_TAG_UNIT = 10_000
"""A label on GCP cannot hold a dot."""


def has_lower_total(head: Node, request: Request) -> bool:
    had = float(head.tags.get(_TOTAL_TAG, 0)) or math.inf
    return bool(request.outline.budget.total and round(request.outline.budget.total * _TAG_UNIT) < had)


class Spending:
    def __init__(self, request: Request, secrets: Secrets | None, fleet: Fleet) -> None:
        self._request, self._fleet, self._workspace = request, fleet, Workspace(request.cluster)
        self._budget = request.outline.budget
        # A stack that is destroyed and made again has another token, and starts from nothing.
        token = secrets.auth_token if secrets else ""
        self._own_copy = self._workspace.root / f"spending-{digest(token, 6)}.json"

    @cached_property
    def prices(self) -> Prices:
        return self._fleet.prices(self._request.outline.billables)

    @property
    def estimate(self) -> Estimate:
        return Estimate.of(self._request.outline.groups, self.prices)

    def summary(self, head: Node | None = None, is_down: bool = False) -> str:
        """One line for the preview."""
        if self.prices.is_free:
            return ""
        new = [self.estimate.at_min, self.estimate.at_max]
        capped = f" (capped at {dollars(self._budget.hourly)})" if self._budget.hourly else ""
        why = " `rayform cost` says why." * (None in new)
        difference = _difference(head, new) if head else " Nothing runs now." * is_down
        return f"An hour of {self._request.cluster} costs {self.estimate}{capped}.{difference}{why}"

    def check_prices(self) -> None:
        estimate = self.estimate
        if found := [*estimate.too_dear(self._budget), *estimate.unpriced(self._budget)]:
            reasons = self.prices.notes if estimate.at_max is None else []
            raise LaunchError("\n  ".join(["the budget cannot be kept:", *map(str, found), *reasons]))

    def check_total(self, ledger: Ledger | None) -> None:
        """Refuses to start a new cluster on a total that is used up."""
        total = self._budget.total
        if total and ledger and max(ledger.total, ledger.ended_by) >= total:
            raise LaunchError(
                f"{self._request.cluster} has cost {dollars(ledger.total)}, and its budget.total of {dollars(total)} is"
                " used up, so it is not started. Raise budget.total to start it again."
            )

    def is_overdue(self, head: Node) -> bool:
        """Whether the update lowers the total so far that the running cluster ends within minutes."""
        if not has_lower_total(head, self._request):
            return False
        ledger = self.ledger(self._fleet.nodes())
        return bool(ledger and 0 < ledger.reaches(self._budget.total or 0) <= time.time() + ENDING_NOTICE)

    def ledger(self, nodes: Sequence[Node]) -> Ledger | None:
        """The newest record that there is, brought up to now. None if nothing has run yet."""
        running = [node for node in nodes if node.running]
        head = next((node for node in running if node.is_head and node.was_set_up), None)
        copies = [self._own_copy.read_text() if self._own_copy.exists() else "", self._in_the_records()]
        with contextlib.suppress(HeadError):
            copies += [HeadClient(self._fleet, head, patient=False).ledger()] if head else []
        found = [Ledger.model_validate_json(text) for text in copies if text]
        if not found and not running:
            return None
        ledger = max(found, key=lambda each: each.until, default=Ledger())
        ledger.update([node.billed for node in running], self._prices_for(ledger), time.time())
        return ledger

    def hand_on(self, ledger: Ledger) -> None:
        """Once all nodes are gone, closes their lines and leaves the ledger where the next head finds it."""
        now = time.time()
        ended = [Billed(id_, line.node_type, "", line.until, now) for id_, line in ledger.nodes.items() if line.is_open]
        ledger.update(ended, self._prices_for(ledger), now)
        for path in (self._own_copy, self._workspace.node / LEDGER):
            atomic.write_text(path, ledger.model_dump_json())

    def send(self) -> None:
        if not self.prices.is_free:
            atomic.write_text(self._workspace.node / PRICES, self.prices.model_dump_json())

    def tags(self) -> dict[str, str]:
        hourly = [self.estimate.at_min, self.estimate.at_max]
        return {
            _HOURLY_TAG: "-".join("x" if each is None else str(round(each * _TAG_UNIT)) for each in hourly),
            _TOTAL_TAG: str(round((self._budget.total or 0) * _TAG_UNIT)),
        }

    def _prices_for(self, ledger: Ledger) -> Prices:
        """The running nodes are of the old spec, so those that the ledger knows keep their rates."""
        known = {
            line.node_type: NodePrice(group=line.group, by_zone={EVERY_ZONE: line.rate})
            for line in ledger.running
            if line.rate is not None
        }
        return self.prices.model_copy(update={"node_types": self.prices.node_types | known})

    def _in_the_records(self) -> str:
        """A total needs it. Without one, a bucket that cannot be read stops no update."""
        if not (url := self._request.outline.records_url):
            return ""
        try:
            with self._fleet.bucket(url) as bucket, tempfile.TemporaryDirectory() as folder:
                if not bucket.exists() or LEDGER not in bucket.sizes(LEDGER):
                    return ""
                bucket.download(LEDGER, Path(folder, LEDGER))
                return Path(folder, LEDGER).read_text()
        except LaunchError:
            if self._budget.total:
                raise
            return ""


def _difference(head: Node, new: list[float | None]) -> str:
    old = [int(each) / _TAG_UNIT if each.isdigit() else None for each in head.tags.get(_HOURLY_TAG, "x-x").split("-")]
    changes = {
        size: round(after - before, 3)
        for size, before, after in zip(("min", "max"), old, new, strict=True)
        if before is not None and after is not None
    }
    if not any(changes.values()):
        return " That is the same as now." * (len(changes) == len(new))
    said = [f"{'+' if each >= 0 else '-'}{dollars(abs(each))} at {size}" for size, each in changes.items()]
    return f" Against what runs now, that is {' and '.join(said)}."
