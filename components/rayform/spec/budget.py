"""The `budget` key."""

from typing import Annotated

from rayform.spec.declarations import AUTOSCALED, OnChange
from rayform.spec.values import Model, Price


class Budget(Model):
    hourly: Annotated[Price | None, OnChange.LIVE, AUTOSCALED] = None
    """No node is started that would take the cost over this many dollars an hour."""
    total: Annotated[Price | None, OnChange.LIVE, AUTOSCALED] = None
    """The cluster ends itself when it has cost this many dollars since the stack made it."""

    @property
    def is_set(self) -> bool:
        return bool(self.hourly or self.total)
