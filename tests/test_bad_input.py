"""Input that is strange or huge gets a message, and never a traceback or a hang."""

import os
import subprocess

import pytest

from rayform.aws.known_errors import KNOWN_ERRORS as ON_AWS
from rayform.gcp.known_errors import KNOWN_ERRORS as ON_GCP
from rayform.project.files import FileSet
from tests.launch.fakes import FakeFleet
from tests.specs import problems_of

pytestmark = pytest.mark.faults

START = "name: a\nlocal: {}\nworkers: {cpu: {max: 1}}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"software: {{setup: [&a {'x' * 60_000}{', *a' * 12_000}]}}", "expands to more than 1 MiB of text"),
        (f"a: &a {{? {'x' * 60_000}: 1}}\nb: [{'*a, ' * 5_000}]", "expands to more than 1 MiB of text"),
        ('software: {setup: "a\\ud800"}', "software.setup: holds an escape"),
        ('software: {env: {"\\udc00": a}}', "software.env: holds an escape"),
    ],
    ids=["values", "keys", "surrogate", "surrogate in a key"],
)
def test_a_spec_file(tmp_path, text, message):
    (tmp_path / "spec.yaml").write_text(START + text)
    (problem,) = problems_of(tmp_path / "spec.yaml")
    assert message in problem


def test_a_lone_surrogate_that_comes_from_no_file():
    (problem,) = problems_of(software={"setup": "a\ud800"})
    assert "half of a character" in problem


def test_a_spec_that_is_a_pipe_with_no_writer(tmp_path):
    os.mkfifo(tmp_path / "spec.yaml")
    assert "is not a spec" in problems_of(tmp_path / "spec.yaml")[0]


@pytest.mark.parametrize(
    ("name", "message"), [("loop", "symbolic links"), ("pipe", "regular file"), ("x" * 300, "too long")]
)
@pytest.mark.parametrize("key", ["files", "requirements"])
def test_a_path_in_the_project(tmp_path, name, message, key):
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "pipe")
    changes = {"files": {"~/a": name}} if key == "files" else {"software": {"requirements": name}}
    (problem,) = problems_of(root=tmp_path, **changes)
    assert message in problem


@pytest.mark.parametrize("pattern", ["[a-Z]*.log", "[!b-A]*", "[z-ab]*", "[", "a\\", "!"])
def test_an_odd_gitignore_line_means_what_it_does_to_git(tmp_path, pattern):
    for name in ("a1.log", "b1.log", "Z1.log", "z.py"):
        (tmp_path / name).touch()
    (tmp_path / ".gitignore").write_text(f"{pattern}\n!.gitignore\n")
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    kept = subprocess.check_output(
        ["git", "-C", tmp_path, "ls-files", "-o", "--exclude-per-directory=.gitignore"], text=True
    )
    assert [name for name, _ in FileSet(tmp_path, ".", (), True)._members()] == kept.split()


@pytest.mark.parametrize(
    ("errors", "answer"),
    [
        (ON_AWS, "An error occurred (InvalidLaunchTemplateId.NotFound) when calling the RunInstances operation"),
        (ON_AWS, "An error occurred (InvalidKeyPair.NotFound) when calling the RunInstances operation"),
        (ON_AWS, "An error occurred (InvalidSubnetID.NotFound) when calling the RunInstances operation"),
        (ON_AWS, "An error occurred (InvalidGroup.NotFound) when calling the RunInstances operation"),
        (ON_AWS, "Value for parameter iamInstanceProfile.arn is invalid. Invalid IAM Instance Profile ARN"),
        (ON_GCP, "HttpError 404 notFound: The resource 'projects/p/regions/r/subnetworks/a' was not found"),
    ],
)
def test_a_resource_that_was_deleted_by_hand_points_to_refresh(errors, answer):
    fleet = FakeFleet()
    fleet.known_errors = errors
    assert "`pulumi up --refresh`" in fleet.known_error(answer).fix
