import subprocess
import sys

from rayform.local.nodes import LocalNodes

# Fails if another start is under way.
FAKE_RAY = """
import os, sys, time

def main():
    os.mkdir("starting")
    time.sleep(0.3)
    os.rmdir("starting")
    print(*sys.argv[1:])
"""


def test_local_nodes_start_ray_one_at_a_time(tmp_path):
    (tmp_path / "ray/scripts").mkdir(parents=True)
    (tmp_path / "ray/__init__.py").touch()
    (tmp_path / "ray/_private.py").write_text("class ray_constants: pass")
    (tmp_path / "ray/scripts/scripts.py").write_text(FAKE_RAY + "if __name__ == '__main__': main()")
    nodes = LocalNodes(str(tmp_path / "nodes"))
    for kind in ("head", "worker", "worker"):
        nodes.create({"ray-node-type": kind, "ray-user-node-type": kind})
    starts = [
        subprocess.Popen(
            [sys.executable, "-m", nodes.environment(node)["RAYFORM_RAY_MODULE"], "start", "--address=a"],
            cwd=tmp_path,
            env=nodes.environment(node) | {"PYTHONPATH": str(tmp_path)},
            stdout=subprocess.PIPE,
            text=True,
        )
        for node in nodes.tags()
    ]
    outputs = [start.communicate()[0] for start in starts]
    for node in nodes.tags():
        nodes.terminate(node)
    assert outputs == ["start --address=a\n"] * 3
