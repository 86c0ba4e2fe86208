"""A local cluster's folder for results."""

import contextlib
from pathlib import Path

from rayform.launch.request import ProviderSettings
from rayform.launch.storage import StorageRequest, Store


class FolderStore(Store):
    def __init__(self, request: StorageRequest, credentials: ProviderSettings) -> None:
        self._folder = Path(request.name).expanduser()

    def ensure(self) -> str:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return str(self._folder)

    def exists(self) -> bool:
        return self._folder.is_dir()

    def remove_if_empty(self) -> bool:
        with contextlib.suppress(OSError):
            self._folder.rmdir()
        return not self.exists()
