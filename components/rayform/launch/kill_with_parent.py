"""Runs a command, and kills its whole process group once standard input closes.

Pulumi cancels a command with SIGKILL, which cannot be caught. Without this, `ray up` would outlive
the launcher and could start a head after destroy had swept.
"""

import os
import signal
import subprocess
import sys
import threading


def _kill_group_when_orphaned() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_kill_group_when_orphaned, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL))
