"""Removes old environments in the background. The head says which ones the cluster still needs."""

from collections.abc import Callable

from ..ray_adapter.state import Ray
from ..software import clean_up, places, records
from . import background

_EVERY_SECONDS = 15


def on_the_head(ray: Ray, is_updating: Callable[[], bool]) -> None:
    def step() -> None:
        # A node that is starting may be copying the sources.
        if is_updating() or ray.state(timeout=10).starting or (in_jobs := ray.environments_in_use()) is None:
            return
        needed = clean_up.shorten_plan(in_jobs)
        ray.put_needed_environments(needed)
        clean_up.remove_all_but(needed)

    _repeat(step)


def on_a_worker(ray: Ray) -> None:
    def step() -> None:
        if needed := ray.needed_environments():
            clean_up.remove_all_but(needed)

    _repeat(step)


def _repeat(step: Callable[[], None]) -> None:
    background.repeat(lambda: step() if len(records.numbers(places.records())) > 1 else None, _EVERY_SECONDS)
