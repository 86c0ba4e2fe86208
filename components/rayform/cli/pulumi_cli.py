"""Finds and asks the Pulumi CLI."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import click


def find_pulumi() -> str:
    """The one on the PATH, or else the one that ./scripts/setup linked into this venv."""
    found = shutil.which("pulumi", path=os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)]))
    if not found:
        raise click.ClickException("the Pulumi CLI is not on the PATH; see https://www.pulumi.com/docs/install/")
    return found


def ask_pulumi(*arguments: str, stack: str | None = None) -> str:
    command = [find_pulumi(), *arguments, *(["--stack", stack] if stack else [])]
    answer = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if answer.returncode:
        raise click.ClickException("could not read the stack; run this in the Pulumi project's folder")
    return answer.stdout
