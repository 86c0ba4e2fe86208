"""Finds the Pulumi CLI."""

import os
import shutil
import sys
from pathlib import Path

import click


def find_pulumi() -> str:
    """The one on the PATH, or else the one that ./scripts/setup linked into this venv."""
    found = shutil.which("pulumi", path=os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)]))
    if not found:
        raise click.ClickException("the Pulumi CLI is not on the PATH; see https://www.pulumi.com/docs/install/")
    return found
