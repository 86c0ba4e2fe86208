"""Python environments with another copy of rayform. Its dependencies come from this one, as there is no network."""

import io
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

from tests.rig.paths import REPOSITORY

FORMAT_1 = "fb1c4a4"
"""The commit whose stacks are stored in format 1."""


def venv_with(folder, *first_on_the_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    paths = [*first_on_the_path, sysconfig.get_path("purelib")]
    (next(folder.glob("lib/*/site-packages")) / "dependencies.pth").write_text("\n".join(map(str, paths)))
    (folder / "bin/ray").symlink_to(Path(sys.prefix, "bin/ray"))
    return folder


def venv_at(commit, folder):
    archive = subprocess.check_output(["git", "archive", commit, "components"], cwd=REPOSITORY)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
    return venv_with(folder / "venv", folder / "components")
