"""Finds out why `ray up` cannot connect to the head.

Ray shares its ssh connections, and ssh then discards what the proxy command says, such as that the session is denied.
"""

import contextlib
import subprocess
import time

from rayform.core.errors import LaunchError
from rayform.launch.fleet import Fleet

_RAY_IS_WAITING = "SSH still not available"
_INTERVAL = 10
_TIMEOUT = 8


class SshProbe:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._last_try = fleet, time.monotonic()
        self.error = ""
        """What our own ssh said last, if Ray is still waiting for its own."""

    def is_hopeless(self, rays_output: str) -> bool:
        if _RAY_IS_WAITING not in rays_output[-400:]:
            self.error = ""
        elif time.monotonic() - self._last_try >= _INTERVAL:
            with contextlib.suppress(subprocess.TimeoutExpired, LaunchError):
                if head := self._fleet.head():
                    # Unlike `run`, this makes a new connection, as Ray has to.
                    self.error = self._fleet.run_on_the_machine(head, "true", _TIMEOUT).stderr.strip()
            self._last_try = time.monotonic()
        known = self._fleet.known_error(self.error)
        return bool(known and known.ends_ray_up)
