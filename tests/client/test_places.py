"""`rayform cp` treats a node and a bucket alike."""

import contextlib
import io
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rayform.client.connection import Call
from rayform.client.places import BucketPlace, NotThereError, Progress
from rayform.client.shell_place import ShellPlace, unpack
from rayform.core.errors import LaunchError
from rayform.node.buckets import Folder

pytestmark = pytest.mark.daily


def shell(home):
    return ShellPlace("head", lambda script: Call(["bash", "-c", f"echo Welcome\n{script}"], {"HOME": str(home)}))


def bucket(home):
    return BucketPlace(lambda: contextlib.nullcontext(Folder(str(home))))


def tree(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data/inner").mkdir(parents=True)
    (tmp_path / "data/inner/a").write_text("12345")
    return tmp_path / "data"


@pytest.mark.parametrize("kind", [shell, bucket])
@pytest.mark.parametrize(
    ("source", "destination", "lands_at"),
    [
        (".", "", "data/inner/a"),
        (".", "new/name", "new/name/inner/a"),
        (".", "new/", "new/data/inner/a"),
        (".", "there", "there/data/inner/a"),
        ("inner/a", "new/name", "new/name"),
        ("inner/a", "there", "there/a"),
        ("inner/a", "there/old", "there/old"),
    ],
)
def test_a_copy_lands_where_cp_would_put_it(kind, source, destination, lands_at, data, home):
    (home / "there").mkdir()
    (home / "there/old").write_text("old")
    kind(home).upload(data / source, destination)
    assert tree(home) == {"there/old": "old", lands_at: "12345"}


@pytest.mark.parametrize("kind", [shell, bucket])
@settings(max_examples=15)
@given(name=st.text(" '\"$`*;\\\n-é~a", min_size=1, max_size=6).filter(lambda name: name != "~"))
def test_any_name_stays_text(kind, name):
    with tempfile.TemporaryDirectory() as here, tempfile.TemporaryDirectory() as there:
        Path(here, name).write_text("content")
        kind(there).upload(Path(here, name), name)
        kind(there).download(name, Path(here, "back"))
        assert (tree(Path(there)), Path(here, "back").read_text()) == ({name: "content"}, "content")


@pytest.mark.parametrize("kind", [shell, bucket])
def test_a_download_reports_its_progress_and_a_missing_path_is_named(kind, data, tmp_path):
    class Seen(Progress):
        total = done = 0

        def begin(self, total_bytes):
            self.total = total_bytes

        def advance(self, count):
            self.done += count

    (tmp_path / "data-2").write_text("only its name begins alike")
    kind(tmp_path).download("data", tmp_path / "back", seen := Seen())
    assert (tree(tmp_path / "back"), seen.done >= 5, seen.total >= 5) == ({"inner/a": "12345"}, True, True)
    with pytest.raises(NotThereError, match="dat does not exist"):
        kind(tmp_path).download("dat", tmp_path / "none")


def test_a_connection_that_breaks_leaves_the_old_file_whole(tmp_path):
    (tmp_path / "big").write_bytes(b"x" * 100_000)
    (tmp_path / "mine").write_text("old")
    cut = ShellPlace(
        "head", lambda script: Call(["bash", "-c", f"({script}) | head -c 50000"], {"HOME": str(tmp_path)})
    )
    with pytest.raises(LaunchError, match="incomplete"):
        cut.download("big", tmp_path / "mine")
    assert (sorted(tree(tmp_path)), (tmp_path / "mine").read_text()) == (["big", "mine"], "old")


@pytest.mark.parametrize("name", ["./data/../../outside", "./data/link/outside"])
def test_nothing_that_a_node_sends_lands_outside_the_target(name, tmp_path):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for path, kind in [("./data", tarfile.DIRTYPE), ("./data/link", tarfile.SYMTYPE), (name, tarfile.REGTYPE)]:
            member = tarfile.TarInfo(path)
            member.type, member.linkname = kind, ".." * (kind == tarfile.SYMTYPE)
            tar.addfile(member)
    archive.seek(0)
    with pytest.raises(tarfile.TarError, match="outside"), tarfile.open(fileobj=archive) as tar:
        unpack(tar, tmp_path / "target")
