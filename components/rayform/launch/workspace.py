"""The launcher's private folder for one cluster. Everything in it can be made again from the stack."""

import contextlib
import copy
import shutil
from collections.abc import Iterator
from importlib.resources import as_file, files
from pathlib import Path

from rayform.core.errors import LaunchError
from rayform.core.names import workspace_path
from rayform.launch.request import LaunchRequest, ProviderSettings, Secrets
from rayform.node import atomic, entry_point
from rayform.node.messages import Fingerprint, SoftwareToSend
from rayform.project import Project
from rayform.render.yaml_text import config_to_yaml


def write_scripts_and_software(
    folder: Path, software: SoftwareToSend | None, fingerprint: Fingerprint, secrets: Secrets
) -> None:
    """Makes the folder that nodes get, with all but the spec's `files`."""
    with as_file(files("rayform.node")) as package:
        shutil.copytree(package / "setup", folder)
        shutil.copytree(
            package, folder / "rayform_node", ignore=shutil.ignore_patterns("__pycache__", "setup", "slurm")
        )
        for name in entry_point.ON_VMS:
            shutil.copy(package / "entry_point.py", folder / f"{name}.py")
    if software:
        with _as_launch_error():
            Project(Path.cwd()).pack_software(software, fingerprint, secrets.variables, folder)


@contextlib.contextmanager
def _as_launch_error() -> Iterator[None]:
    """A file may have changed since the preview."""
    try:
        yield
    except ValueError as error:
        raise LaunchError(str(error)) from None


class Workspace:
    def __init__(self, cluster: str) -> None:
        self.root = Path(workspace_path(cluster)).expanduser()
        self.config = self.root / "ray_cluster.yaml"
        self.log = self.root / "launch.log"
        self.node = self.root / "node"
        self.temp = self.root / "tmp"

    def write(self, request: LaunchRequest, secrets: Secrets) -> None:
        """Writes the config and every file that it names."""
        self.write_secrets(secrets)
        config = copy.deepcopy(request.config)
        if secrets.ssh_private_key:
            # ssh takes ~ from the password file, not from HOME, and the two differ in many CI containers.
            config["auth"]["ssh_private_key"] = str(self.root / "ssh_key")
        self.config.write_text(config_to_yaml(config))
        # Ray caches resolved configs in the temp folder for ever. We want that for one launch only.
        for folder in (self.temp, self.node):
            shutil.rmtree(folder, ignore_errors=True)
        self.temp.mkdir()
        write_scripts_and_software(self.node, request.metadata.software, request.metadata.fingerprint, secrets)
        with _as_launch_error():
            Project(Path.cwd()).pack_files(request.metadata.files, self.node)

    def write_secrets(self, secrets: Secrets) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, text in [("auth_token", secrets.auth_token), ("ssh_key", secrets.ssh_private_key)]:
            if text:
                atomic.write_text(self.root / name, text)

    def secrets(self, credentials: ProviderSettings) -> Secrets:
        """Those that were written last."""
        key = self.root / "ssh_key"
        token = (self.root / "auth_token").read_text()
        return Secrets(
            auth_token=token, ssh_private_key=key.read_text() if key.exists() else None, credentials=credentials
        )

    def remove(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)
