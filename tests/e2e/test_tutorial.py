"""docs/tutorial.md as it is written, and its last part's cluster for one job."""

import json
import re
import shutil
import sys

import pytest

from tests.e2e.test_local import processes_under
from tests.rig.paths import REPOSITORY
from tests.rig.project import Project, eventually

pytestmark = [pytest.mark.local, pytest.mark.daily, pytest.mark.extended]

BLOCKS = re.findall(r"```(sh|yaml|python)\n(.*?)```", (REPOSITORY / "docs/tutorial.md").read_text(), re.DOTALL)


def test_the_tutorial_ends_with_the_results_on_this_machine(tmp_path, mirror):
    user = Project(tmp_path, tmp_path / "state", "dev", {"UV_DEFAULT_INDEX": f"{mirror.url}/simple"})
    shutil.rmtree(user.folder)
    user.folder.mkdir()
    del user.environment["PULUMI_BACKEND_URL"]
    user.environment["PATH"] += f":{sys.prefix}/bin"
    said = []
    for language, text in BLOCKS:
        if language == "sh":
            if "pulumi destroy" in text:
                the_job_has_run_once_and_runs_again_when_asked(user)
            user.environment |= dict(re.findall(r"export (\w+)=(.*)", text))
            # With --local, Pulumi would use the home folder in the password file.
            said.append(user.run("bash", "-e", "-c", text.replace("login --local", "login file://$HOME")))
        else:
            file = user.folder / ("cluster.yaml" if language == "yaml" else "src/search.py")
            file.parent.mkdir(exist_ok=True)
            file.write_text(text if not text.startswith("job:") else file.read_text() + text)
        if "rayform init" in text:
            user.folder /= "first-cluster"
            (user.folder / ".venv").symlink_to(sys.prefix)  # Pulumi would install it from the index.

    output = "".join(said)
    assert "1 of 1 workers joined" in output
    assert re.search(r"\nsearch +python search.py +SUCCEEDED", output)
    assert output.count("\nThe best rate is 0.5") == 2
    checkpoints = [json.loads(path.read_text()) for path in user.folder.glob("results/*/checkpoint_*/state.json")]
    assert sorted(each["step"] for each in checkpoints) == sorted([1, 2, 3, 4, 5] * 3)
    assert processes_under(user.home) == []


def the_job_has_run_once_and_runs_again_when_asked(user):
    user.up()  # Perhaps while the cluster is still ending.
    eventually(lambda: not processes_under(user.home))
    assert sum(name.startswith("job-") for name in user.jobs()) == 1
    user.up("--expect-no-changes")
    assert "Started job-" in user.up(RAYFORM_RERUN="1")
