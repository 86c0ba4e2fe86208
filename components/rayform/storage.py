"""The place for results that a stack makes for `storage: true`, as the launcher sees it."""

from abc import ABC, abstractmethod
from typing import Any, Literal

from rayform.launch.request import Stored
from rayform.render.names import digest


class StorageRequest(Stored):
    """Saved in Pulumi's state, and replayed at destroy."""

    format: Literal[1] = 1
    target: str
    place: dict[str, Any] = {}
    """The account or project and the region, or the login node, in the target's own terms."""
    name: str
    """A bucket's name, or a folder's path."""
    tags: dict[str, str] = {}


class Store(ABC):
    """Each target has one in its module `storage`, as `open_store(request, credentials)`."""

    @abstractmethod
    def ensure(self) -> str:
        """Makes the bucket or folder, or takes over the one that an earlier destroy kept. Returns its URL."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def remove_if_empty(self) -> bool:
        """Returns whether it is gone. It never deletes data."""


def bucket_name(cluster: str, *place: str) -> str:
    """The same after a destroy. Bucket names are global, so it also depends on the account and the region."""
    return f"rayform-{cluster}-{digest(place, 8)}"
