import json
import subprocess
import sys

import pytest

from tests.rig.paths import REPOSITORY


@pytest.mark.extended
def test_the_json_holds_a_ratio_of_the_medians_and_every_sample():
    command = [sys.executable, "-m", "benchmarks", "--json", "--only", "groups", "--runs", "1"]
    figures = json.loads(subprocess.check_output(command, cwd=REPOSITORY))
    (small,), (large,) = figures["samples"].values()
    assert figures["groups_10x_ratio"] == pytest.approx(large / small, abs=0.001)
