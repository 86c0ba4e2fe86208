import shutil
import subprocess

import pytest

from rayform.node.software import clean_up, places


@pytest.mark.software
@pytest.mark.parametrize(
    ("title", "is_a_shell"),
    [("bash", True), ("ray::JobSupervisor", True), ("ray::DashboardAgent", False), ("ray::RuntimeEnvAgent", False)],
)
def test_a_daemon_whose_title_has_overwritten_its_mark_is_still_no_shell(home, title, is_a_shell):
    variables = {"RAYFORM_ENVIRONMENTS": str(places.records()), "RAYFORM_ENVIRONMENT": "7"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([title], executable=shutil.which("cat"), env=variables, bufsize=0, **pipes) as process:
        process.stdin.write(b".")
        process.stdout.read(1)
        assert clean_up.in_processes(daemons_too=True) == {"7"}
        assert clean_up.in_processes(daemons_too=False) == ({"7"} if is_a_shell else set())
