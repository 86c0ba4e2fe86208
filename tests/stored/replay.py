"""Runs a stored teardown as Pulumi's command resource would at `pulumi destroy`."""

import json
import subprocess
import sys
from pathlib import Path

FORMAT_1 = json.loads(Path(__file__).with_name("format-1.json").read_text())


def cluster_name(stack):
    return json.loads(FORMAT_1[stack]["teardown"]["stdin"])["config"]["cluster_name"]


def destroy(stack, project, **environment):
    saved = FORMAT_1[stack]["teardown"]
    (project / ".venv").symlink_to(sys.prefix)
    environment = {"HOME": str(project), "PATH": "/usr/bin:/bin"} | environment | saved["environment"]
    result = subprocess.run(
        ["/bin/sh", "-c", saved["delete"]],
        input=saved["stdin"],
        env=environment,
        cwd=project,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
