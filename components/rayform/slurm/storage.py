"""A Slurm cluster's folder for results, which the launcher reaches through the login node."""

from rayform.launch.request import ProviderSettings
from rayform.launch.storage import StorageRequest, Store
from rayform.slurm.launch import Job
from rayform.slurm.paths import for_shell


class SharedFolderStore(Store):
    def __init__(self, request: StorageRequest, credentials: ProviderSettings) -> None:
        self._login = Job(name="", ssh=request.place.get("ssh"))
        self._folder = for_shell(request.name)

    def ensure(self) -> str:
        return self._login.call("make_folder", self._folder)[0]

    def exists(self) -> bool:
        return bool(self._login.call("find_folder", self._folder))

    def remove_if_empty(self) -> bool:
        return not self._login.call("remove_empty_folder", self._folder)
