import subprocess

from rayform.local import processes
from tests.rig.project import eventually


def test_the_terminal_in_which_a_user_has_entered_a_node_is_not_the_nodes(tmp_path):
    script = f"{processes.MARKER}={tmp_path} sleep 60; exec cat"
    with subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, start_new_session=True) as terminal:
        eventually(lambda: processes.find(str(tmp_path).__eq__), 10)
        processes.kill(str(tmp_path).__eq__)
        assert terminal.poll() is None
