"""Where a node keeps its software. The head's `pins` go to each worker with the rest of what the launcher sent."""

from __future__ import annotations

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from .. import atomic, paths
from .recipe import Plan, digest

SENT = Path(__file__).parents[2]
RECIPE = SENT / "recipe.json"
PINS = SENT / "pins"
PLAN = PINS / "plan.json"
NEXT_PLAN = PINS / "next-plan.json"
"""What an update prepares. It becomes the plan once every node has it."""
APPLIED = PINS / "applied.json"
ARCHIVES = SENT / "sources"
WORKERS_HAVE = "workers-have.json"
"""The head's record of what it last gave all workers, as `stamp_of` writes it."""


def stamp_of(plan: Path) -> str:
    read = Plan.read(plan)
    return digest([read.current, repr(read.recipe), (SENT / "files/index.json").read_text()])


def records() -> Path:
    return paths.state("environments")


def venvs() -> Path:
    return paths.state("venvs")


def sources() -> Path:
    return paths.state("sources")


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """Keeps a build and a clean-up apart."""
    for folder in (PINS, records(), venvs(), sources()):
        folder.mkdir(parents=True, exist_ok=True)
    atomic.give_to_the_folders_owner(PINS)
    with paths.state("software.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
