import os
import shutil
import tarfile
from pathlib import Path

import pytest

from rayform.node.software import files as place_files
from rayform.project import files
from rayform.project.files import FileSet
from rayform.project.requirements import flatten


def write(root, contents):
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def sent(root, source="src", exclude=(), gitignore=True):
    FileSet(root, source, exclude, gitignore).pack(root / "out.tar")
    with tarfile.open(root / "out.tar") as tar:
        return [name for name in tar.getnames() if not name.endswith(".gitignore")]


def test_gitignore_files_and_excludes_are_honoured(tmp_path):
    names = ["a.py", "a.log", "keep.log", "big/x", "deep/b.py", "deep/c.tmp", ".git/HEAD", "__pycache__/a.pyc"]
    write(tmp_path, {f"src/{name}": "" for name in names})
    write(tmp_path, {".gitignore": "\ufeff*.log\r\n/src/big/\r\n", "src/.gitignore": "!keep.log"})
    assert sent(tmp_path, exclude=["*.tmp"]) == ["a.py", "deep/b.py", "keep.log"]
    assert len(sent(tmp_path, gitignore=False)) == 6


def test_a_github_runners_credential_file_is_never_sent(tmp_path):
    write(tmp_path, {"src/a.py": "", "src/gha-creds-0a1b2c3d.json": "{}"})
    assert sent(tmp_path, gitignore=False) == sent(tmp_path, exclude=["!*.json"]) == ["a.py"]


def test_a_folder_that_is_ignored_whole_is_an_error_and_not_an_empty_copy(tmp_path):
    write(tmp_path, {".gitignore": "data/", "data/a": ""})
    with pytest.raises(ValueError, match="set gitignore: false"):
        sent(tmp_path, "data")


def test_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 3)
    write(tmp_path, {"src/a": "four"})
    with pytest.raises(ValueError, match="put data in a bucket"):
        sent(tmp_path)


def test_the_digest_follows_contents_and_not_the_clone(tmp_path):
    def digest(clone, text, mode):
        write(tmp_path / clone, {"src/a": text})
        (tmp_path / clone / "src/a").chmod(mode)
        os.utime(tmp_path / clone / "src/a", (mode, mode))
        return FileSet(tmp_path / clone, "src", (), True).digest()

    assert digest("one", "a", 0o644) == digest("two", "a", 0o664) != digest("three", "b", 0o644)
    assert digest("four", "a", 0o755) != digest("one", "a", 0o644)


@pytest.fixture
def sync(tmp_path, home):
    def sync():
        file_set = FileSet(tmp_path, "src", (), True)
        file_set.pack(tmp_path / "a.tar")
        index = [{"target": "~/src", "archive": "a.tar", "digest": file_set.digest()}]
        place_files.place(index, lambda name: (tmp_path / name).open("rb"))
        return sorted(path.name for path in (home / "src").iterdir())

    (home / ".rayform").mkdir()
    return sync


@pytest.mark.faults
def test_a_job_keeps_its_working_folder_when_the_only_file_there_is_renamed(tmp_path, home, sync, monkeypatch):
    write(tmp_path, {"src/deep/a": ""})
    sync()
    monkeypatch.chdir(home / "src/deep")
    (tmp_path / "src/deep/a").rename(tmp_path / "src/deep/b")
    sync()
    assert [path.name for path in Path().iterdir()] == ["b"]


def test_a_file_becomes_a_folder_and_a_folder_a_file(tmp_path, home, sync):
    write(tmp_path, {"src/a": "file", "src/b/deep/c": ""})
    sync()
    for old, new in ("ax", "ba", "xb"):
        (tmp_path / "src" / old).rename(tmp_path / "src" / new)
    sync()
    assert ((home / "src/a/deep/c").exists(), (home / "src/b").read_text()) == (True, "file")


def test_a_node_drops_what_is_no_longer_sent_and_keeps_its_own_files(tmp_path, home, sync):
    write(home, {".rayform/group": "", "src/checkpoint": ""})
    write(tmp_path, {"src/old/a": ""})
    (tmp_path / "src/link").symlink_to("nowhere")
    assert sync() == ["checkpoint", "link", "old"]
    (tmp_path / "src/old").rename(tmp_path / "src/new")
    assert sync() == ["checkpoint", "link", "new"]


def test_requirements_are_flattened_with_their_includes(tmp_path):
    write(
        tmp_path,
        {
            "a/main.txt": "\ufeff# why\r\nnumpy>=2  # note\r\n-r ../base.txt\r\n-c pins.txt\r\n--pre",
            "base.txt": "six==1.17.0 \\\n    --hash=sha256:00\n-r a/main.txt\ngit+https://example.com/a#egg=a",
            "a/pins.txt": "numpy<3",
        },
    )
    lines = ["numpy>=2", "six==1.17.0 --hash=sha256:00", "git+https://example.com/a#egg=a", "--pre"]
    assert flatten(tmp_path, "a/main.txt") == {"txt": lines, "constraints": ["numpy<3"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\nb c", "r.txt:2: 'b c' is not a requirement"),
        ("-e .", "r.txt:1: . is not a folder with a pyproject.toml"),
        ("-i https://me:pw@example.com", "r.txt:1: has credentials in a URL"),
        ("-r gone.txt", "gone.txt cannot be read"),
        ("café".encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_a_requirement_that_would_fail_on_a_node_fails_at_preview(tmp_path, text, message):
    write(tmp_path, {"r.txt": text})
    with pytest.raises(ValueError, match=message):
        flatten(tmp_path, "r.txt")


def test_two_nodes_with_the_same_pid_place_files_on_one_file_system(tmp_path, monkeypatch):
    def place_as(node):
        (tmp_path / node / ".rayform").mkdir(parents=True)
        with monkeypatch.context() as patch:
            patch.setenv("HOME", str(tmp_path / node))
            index = [{"target": str(tmp_path / "shared"), "archive": "a.tar"}]
            place_files.place(index, lambda name: (tmp_path / name).open("rb"))

    def copy_while_the_other_node_does(source, target):
        monkeypatch.setattr(shutil, "copyfileobj", copy)
        copy(source, target)
        place_as("second")

    write(tmp_path, {"src/a": "one", "src/b": "two"})
    FileSet(tmp_path, "src", (), True).pack(tmp_path / "a.tar")
    copy = shutil.copyfileobj
    monkeypatch.setattr(shutil, "copyfileobj", copy_while_the_other_node_does)
    place_as("first")
    assert {path.name: path.read_text() for path in (tmp_path / "shared").iterdir()} == {"a": "one", "b": "two"}
