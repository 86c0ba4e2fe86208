"""What `up_hooks` does around `ray up`. It is apart from the launcher, whose imports would slow each `ray up`."""

from dataclasses import dataclass, field

from rayform.node.paths import CONTAINER


@dataclass(frozen=True)
class UpPlan:
    early_workers: dict[str, str] = field(default_factory=dict)
    """The node types to boot beside the head, each with the container image to pull at boot, if any."""
    keep_head: str | None = None
    """The id of a head that must not be replaced."""
    update: str = ""
    """If it is set, the head's set-up only prepares."""
    container: str = CONTAINER
