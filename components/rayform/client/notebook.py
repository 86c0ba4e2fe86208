"""JupyterLab on the head, for as long as the connection to it lasts."""

import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files

from rayform.client.cluster import Cluster
from rayform.core.errors import LaunchError
from rayform.node.agent.activity import FORGOTTEN_AFTER


@contextmanager
def open_notebook(cluster: Cluster, liked_port: int) -> Iterator[tuple[str, "subprocess.Popen[str]"]]:
    """Yields its address with the token, and the process that ends when it does."""
    head, program = cluster.head().connection, (files("rayform.node") / "notebook.py").read_text()
    # A forgotten notebook would keep the cluster from being idle.
    call = head.call(shlex.join(["exec", "python3", "-c", program, str(FORGOTTEN_AFTER * cluster.ends_when_idle)]))
    pipe = subprocess.PIPE
    with subprocess.Popen(call.words, env=call.environment, stdin=pipe, stdout=pipe, text=True) as server:
        assert server.stdin
        assert server.stdout
        try:
            words = next((line.split()[-2:] for line in server.stdout if "RAYFORM-NOTEBOOK" in line), None)
            if not words:
                raise LaunchError("JupyterLab did not start")
            port, token = int(words[0]), words[1]
            with head.tunnel({port: liked_port}) as tunnel:
                yield f"http://127.0.0.1:{tunnel.ports[port]}/lab?token={token}", server
        finally:
            server.stdin.close()
