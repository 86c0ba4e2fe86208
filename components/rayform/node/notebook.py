"""`notebook.py IDLE_SECONDS`: runs JupyterLab on loopback until standard input closes.

`rayform notebook` sends this file's text to `python -c`, so that it works on a head of any release, and on Slurm.
An environment without JupyterLab stays as it is: JupyterLab then goes into a folder of its own, which kernels search
last.
"""

import fcntl
import importlib.util
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

_PACKAGE = "jupyterlab>=4.2,<5"
_SERVER = "import sys; sys.path[:0] = {!r}; from jupyterlab.labapp import main; main()"
_KERNEL = "import sys; sys.path.append({!r}); from ipykernel.kernelapp import launch_new_instance as main; main()"


def install() -> Path:
    folder = Path.home() / f".rayform/jupyter-{sys.implementation.cache_tag}-{os.uname().machine}"
    folder.parent.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print("Installing JupyterLab on the head. This is done once.", file=sys.stderr, flush=True)
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            with_uv = [
                "uv",
                "pip",
                "install",
                "--python",
                sys.executable,
                "--link-mode=copy",
            ]  # Jupyter follows no link.
            with_pip = [sys.executable, "-m", "pip", "install"]
            command = [*(with_uv if shutil.which("uv") else with_pip), "--quiet", "--target", str(draft), _PACKAGE]
            if subprocess.call(command, stdin=subprocess.DEVNULL, stdout=sys.stderr):
                sys.exit("JupyterLab could not be installed. Add jupyterlab to the cluster's packages or its image.")
            draft.rename(folder)
    return folder


def variables_for(folder: Path) -> dict[str, str]:
    """Points Jupyter at the folder, and its default kernel at this Python."""
    arguments = [sys.executable, "-c", _KERNEL.format(str(folder)), "-f", "{connection_file}"]
    kernel = {"argv": arguments, "display_name": "Python 3 (the cluster's)", "language": "python"}
    (folder / "share/jupyter/kernels/python3/kernel.json").write_text(json.dumps(kernel))
    return {
        "JUPYTER_PATH": str(folder / "share/jupyter"),
        "JUPYTER_CONFIG_PATH": str(folder / "etc/jupyter"),
        "JUPYTERLAB_DIR": str(folder / "share/jupyter/lab"),
    }


def serve(idle_seconds: int) -> int:
    folders = [] if importlib.util.find_spec("jupyterlab") else [install()]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    token = secrets.token_hex(24)
    settings = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": port,
        "ServerApp.port_retries": 0,
        "ServerApp.root_dir": Path.home(),
        "ServerApp.allow_root": True,
        "ServerApp.log_level": "ERROR",  # At the usual level, it logs the token.
        "ServerApp.shutdown_no_activity_timeout": idle_seconds,
        "MappingKernelManager.cull_idle_timeout": idle_seconds,
        "MappingKernelManager.cull_connected": True,
        "LabApp.news_url": None,
    }
    command = [sys.executable, "-c", _SERVER.format(list(map(str, folders))), "--no-browser"]
    command += [f"--{name}={value}" for name, value in settings.items()]
    variables = os.environ | (variables_for(folders[0]) if folders else {}) | {"JUPYTER_TOKEN": token}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as server,
    ):
        threading.Thread(target=_end_with_input, args=[server], daemon=True).start()
        while server.poll() is None and not _listens(port):
            time.sleep(0.1)
        if server.poll() is None:
            print("RAYFORM-NOTEBOOK", port, token, flush=True)
        if server.wait() > 0:
            log.seek(0)
            print(log.read()[-2000:].replace(token, "..."), file=sys.stderr)
    return server.returncode


def _end_with_input(server: "subprocess.Popen[bytes]") -> None:
    os.read(0, 1)
    server.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


if __name__ == "__main__":
    sys.exit(serve(int(sys.argv[1])))
