"""A Slurm cluster's folder for results, which the launcher reaches through the login node."""

from typing import Any

from rayform.slurm.launch import Job
from rayform.slurm.paths import for_shell
from rayform.storage import StorageRequest, Store


class SharedFolderStore(Store):
    def __init__(self, request: StorageRequest, credentials: dict[str, Any]) -> None:
        self._login = Job(name="", ssh=request.place["ssh"])
        self._folder = for_shell(request.name)

    def ensure(self) -> str:
        return self._login.call("make_folder", self._folder)[0]

    def exists(self) -> bool:
        return bool(self._login.call("find_folder", self._folder))

    def remove_if_empty(self) -> bool:
        return not self._login.call("remove_empty_folder", self._folder)


open_store = SharedFolderStore
