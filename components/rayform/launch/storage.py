"""The place for results that a stack makes for `storage: true`, as the launcher sees it."""

from abc import ABC, abstractmethod
from typing import Literal

from rayform.launch.request import ProviderSettings, Stored


class StorageRequest(Stored):
    """Saved in Pulumi's state, and replayed at destroy."""

    format: Literal[1] = 1
    place: dict[str, str] = {}
    """The account or project and the region, or the login node, in the target's own terms."""
    name: str
    """A bucket's name, or a folder's path."""
    tags: dict[str, str] = {}


class Store(ABC):
    """Pulumi's state names each subclass, so they keep their modules and their names."""

    GB_MONTH = 0.0
    """Its price in the cloud's cheaper regions."""

    @abstractmethod
    def __init__(self, request: StorageRequest, credentials: ProviderSettings) -> None: ...

    @abstractmethod
    def ensure(self) -> str:
        """Makes the bucket or folder, or takes over the one that an earlier destroy kept. Returns its URL."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def remove_if_empty(self) -> bool:
        """Returns whether it is gone. It never deletes data."""


class BucketStore(Store):
    @abstractmethod
    def empty(self) -> None:
        """Deletes all that it holds. This is for rayform's own records, and never for `storage`."""
