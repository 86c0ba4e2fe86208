import subprocess
import sys

import psutil

from tests.rig.project import eventually


def test_the_command_and_its_children_die_when_the_launcher_does():
    command = [sys.executable, "-m", "rayform.launch.kill_with_parent", "sh", "-c", "sleep 600 & echo $!; wait"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as tether:
        grandchild = psutil.Process(int(tether.stdout.readline()))
        tether.stdin.close()
        assert eventually(lambda: not grandchild.is_running() or grandchild.status() == psutil.STATUS_ZOMBIE, 20)
