"""Keeps the head's ledger, from the cloud's own listing: a node bills while it boots or fails, too."""

from __future__ import annotations

import contextlib
import json
import threading
import time
from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any

from .. import atomic, paths
from ..ledger import LEDGER, Ledger, running_by_type
from ..prices import PRICES, Prices
from ..ray_adapter import providers
from .recorder import Recorder

_SAVE_TO_THE_BUCKET_EVERY = 60
_SPOT_PRICES_EVERY = 3600


def current_prices() -> Prices | None:
    """Those that the launcher has sent, with what the head has learnt since. None if no node has a price."""
    sent, kept = (
        Prices.model_validate_json(path.read_bytes()) if path.exists() else None
        for path in (paths.sent(PRICES), paths.state(PRICES))
    )
    return sent.on_top_of(kept) if sent and kept and sent.looked_up != kept.looked_up else kept or sent


def saved_ledger() -> Ledger | None:
    """A new head goes on from the one that the launcher has sent."""
    path = next((each for each in (paths.state(LEDGER), paths.sent(LEDGER)) if each.exists()), None)
    return Ledger.model_validate_json(path.read_bytes()) if path else None


class Meter:
    def __init__(self) -> None:
        self.ledger, self.prices = saved_ledger() or Ledger(), current_prices()
        """Other threads read these, so each is replaced and never changed."""
        self._recorder, self._lock = Recorder(), threading.Lock()
        self._saved_at = self._asked_the_market_at = 0.0

    def step(self) -> None:
        if not (prices := current_prices()):
            return
        now = time.time()
        self.prices = self._with_todays_spot_prices(prices, now)
        self.read()
        if now - self._saved_at >= _SAVE_TO_THE_BUCKET_EVERY:
            self._saved_at = now
            self.save_to_the_bucket()

    def read(self, at_the_latest: float | None = None) -> None:
        """With `at_the_latest`, it takes every node to end by then."""
        if not self.prices:
            return
        listing = self._provider.billed()
        if at_the_latest:
            listing = [replace(each, end=each.end or at_the_latest) for each in listing]
        with self._lock:
            ledger = self.ledger.model_copy(deep=True)
            ledger.update(listing, self.prices, time.time())
            self._keep(ledger)

    def running(self) -> Counter[str]:
        """Asks the cloud how many machines each node type has."""
        return running_by_type(self._provider.billed())

    def note(self, **facts: float) -> None:
        with self._lock:
            self._keep(self.ledger.model_copy(update=facts))

    def save_to_the_bucket(self) -> None:
        if self.ledger.since:
            self._recorder.save_ledger(json.loads(paths.ray_config().read_text()), self.ledger)

    def _keep(self, ledger: Ledger) -> None:
        self.ledger = ledger
        with contextlib.suppress(OSError):  # On a full disk it goes on from memory.
            atomic.write_text(paths.state(LEDGER), ledger.model_dump_json())

    @cached_property
    def _provider(self) -> Any:
        return providers.for_config(json.loads(paths.ray_config().read_text()))

    def _with_todays_spot_prices(self, prices: Prices, now: float) -> Prices:
        moving = [each for each in prices.node_types.values() if each.follows_the_market and each.by_zone]
        if moving and now - max(prices.looked_up, self._asked_the_market_at) >= _SPOT_PRICES_EVERY:
            self._asked_the_market_at = now
            try:
                found = self._provider.spot_prices({each.machine for each in moving})
            except Exception as error:  # A profile of the user's own may lack the right.
                print(f"The spot prices stay as they were: {error}", flush=True)
                found = {}
            for each in moving:
                each.by_zone = {zone: found.get(each.machine, {}).get(zone, old) for zone, old in each.by_zone.items()}
        with contextlib.suppress(OSError):
            atomic.write_text(paths.state(PRICES), prices.model_dump_json())
        return prices
