"""A place that a shell reaches. Files go as a tar stream, which passes through ssh, `docker exec` and srun alike."""

import contextlib
import io
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import IO, Any

from rayform.client.connection import Call
from rayform.client.places import UNWATCHED, NotThereError, Place, Progress, files_in
from rayform.core.errors import LaunchError
from rayform.node.atomic import draft_in

_ANNOUNCEMENT = b"RAYFORM-COPY "
_NOT_THERE = 44


class ShellPlace(Place):
    def __init__(self, name: str, call: Callable[[str], Call], root: str = "~") -> None:
        """Relative paths start at `root`, which is shell text."""
        self._name, self._call, self._root = name, call, root

    def upload(self, source: Path, destination: str, progress: Progress = UNWATCHED) -> None:
        progress.begin(sum(path.stat().st_size for path in files_in(source)))
        kind = "folder" if source.is_dir() else "file"
        with self._script("receive", destination, kind) as process:
            assert process.stdin
            stream = _Counted(process.stdin, progress)
            with contextlib.suppress(BrokenPipeError), tarfile.open(fileobj=stream, mode="w|") as tar:
                tar.add(source.resolve(), f"./{source.name}")

    def download(self, source: str, target: Path, progress: Progress = UNWATCHED) -> None:
        cause = ""
        with self._script("send", source) as process:
            assert process.stdout
            # A login shell may greet first.
            sizes = (line.partition(_ANNOUNCEMENT)[2] for line in process.stdout if _ANNOUNCEMENT in line)
            if size := next(sizes, None):
                progress.begin(int(size))
                try:
                    with tarfile.open(fileobj=_Counted(process.stdout, progress), mode="r|") as tar:
                        unpack(tar, target)
                except tarfile.TarError as error:
                    cause = str(error)
        if cause:
            raise LaunchError(f"the copy from {self._name} is incomplete: {cause}")

    @contextlib.contextmanager
    def _script(self, function: str, path: str, *more: str) -> Iterator["subprocess.Popen[bytes]"]:
        text = (files("rayform.client") / "copy.sh").read_text()
        call = self._call(f"{text}\n{function} {self._root} {shlex.join([path, *more])}")
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            pipe = subprocess.PIPE
            with subprocess.Popen(call.words, env=call.environment, stdin=pipe, stdout=pipe, stderr=errors) as process:
                yield process
                process.communicate()
            if process.returncode == _NOT_THERE:
                raise NotThereError(f"{self._name}:{path}")
            if process.returncode:
                errors.seek(0)
                raise LaunchError(f"the copy failed on {self._name}: {errors.read().strip()[-600:]}")


def unpack(tar: tarfile.TarFile, target: Path) -> None:
    """The archive's ./NAME becomes `target`. A node's jobs can write the archive, so nothing may land outside."""
    for member in tar:
        below = member.name.split("/")[2:]
        path = target.joinpath(*below)
        if ".." in below or (below and not path.parent.resolve().is_relative_to(target)):
            raise tarfile.TarError(f"{member.name} would be written outside {target}")
        with draft_in(path.parent) as draft:
            if member.isdir():
                path.mkdir(exist_ok=True)
            elif member.issym():
                draft.symlink_to(member.linkname)
                draft.replace(path)
            elif member.isfile() and (content := tar.extractfile(member)):
                with draft.open("xb") as file:
                    shutil.copyfileobj(content, file, 2**20)
                draft.chmod(member.mode & 0o755 | 0o600)
                draft.replace(path)


class _Counted(io.RawIOBase):
    def __init__(self, stream: IO[bytes], progress: Progress) -> None:
        self._stream, self._progress = stream, progress

    def read(self, size: int = -1) -> bytes:
        piece = self._stream.read(size)
        self._progress.advance(len(piece))
        return piece

    def write(self, piece: Any) -> int:
        self._progress.advance(len(piece))
        return self._stream.write(piece)
