"""A place that a shell reaches. Files go as a tar stream, which passes through ssh, `docker exec` and srun alike."""

import contextlib
import io
import shlex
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
            with contextlib.suppress(BrokenPipeError), _Counted(process.stdin, progress) as stream:
                with tarfile.open(fileobj=stream, mode="w|") as tar:
                    tar.add(source.resolve(), f"./{source.name}")

    def download(self, source: str, target: Path, progress: Progress = UNWATCHED) -> None:
        def as_ours(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
            def renamed(name: str) -> str:
                return "/".join([target.name, *name.split("/")[2:]])

            link = renamed(member.linkname) if member.islnk() else member.linkname
            own = member.replace(name=renamed(member.name), linkname=link, uid=None, gid=None, uname=None, gname=None)  # type: ignore[arg-type]
            is_safe = not member.isdev() and ".." not in (own.name + f"/{link}" * member.islnk()).split("/")
            return tarfile.tar_filter(own, folder) if is_safe and _stays_in(target, Path(folder, own.name)) else None

        cause = ""
        with self._script("send", source) as process:
            assert process.stdout
            # A login shell may greet first.
            if size := next(
                (line.partition(_ANNOUNCEMENT)[2] for line in process.stdout if _ANNOUNCEMENT in line), None
            ):
                progress.begin(int(size))
                try:
                    with tarfile.open(fileobj=_Counted(process.stdout, progress), mode="r|") as tar:
                        tar.extractall(target.parent, filter=as_ours)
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
                with contextlib.suppress(ValueError):  # Its input is closed already.
                    process.communicate()
            if process.returncode == _NOT_THERE:
                raise NotThereError(f"{self._name}:{path}")
            if process.returncode:
                errors.seek(0)
                raise LaunchError(f"the copy failed on {self._name}: {errors.read().strip()[-600:]}")


def _stays_in(target: Path, path: Path) -> bool:
    """A link that came earlier in the stream could lead a file out of the target."""
    return path.resolve().is_relative_to(target) or (path.is_symlink() and path.parent.resolve().is_relative_to(target))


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
