"""One ssh connection to a node for many commands. Through SSM or IAP, each new one takes seconds.

Commands never become the shared connection themselves, as ssh would then hide why a proxy command has failed.
"""

import os
import stat
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

from rayform.core.names import digest


class SharedConnection:
    def __init__(self, identity: object, ssh: Callable[..., list[str]]) -> None:
        """`ssh` gives the words for a connection of its own, with further options."""
        self._ssh, self._is_started = ssh, False
        # Not under the home folder, as a socket's path must be short.
        folder = Path(f"/tmp/rayform-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        is_private = found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700
        self._socket = folder / digest(identity) if is_private else None

    @property
    def options(self) -> list[str]:
        """With these, ssh connects by itself while there is no shared connection."""
        return [f"-oControlPath={self._socket or 'none'}", "-oControlMaster=no"]

    def open(self, environment: Mapping[str, str], idle_seconds: int) -> None:
        """Connects in the background. The connection outlives this process until it has been idle for so long."""
        if self._is_started:
            return
        self._is_started = True
        if self._socket and not self.control("check"):
            self._socket.unlink(missing_ok=True)
            options = [f"-oControlPath={self._socket}", "-oControlMaster=yes", f"-oControlPersist={idle_seconds}"]
            quiet = subprocess.DEVNULL
            subprocess.Popen(
                self._ssh(*options, "-fN"),
                env=environment,
                stdin=quiet,
                stdout=quiet,
                stderr=quiet,
                start_new_session=True,
            )

    def control(self, command: str, *options: str) -> bool:
        """Runs `ssh -O`, and returns whether that worked."""
        if not self._socket or not self._socket.exists():
            return False
        return not subprocess.run(self._ssh(*self.options, "-O", command, *options), capture_output=True).returncode
