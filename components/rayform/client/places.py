"""Copies between this machine and a node, a bucket or a folder on a Slurm cluster.

All follow `cp -r`: a destination that is a folder, or ends in a slash, gets the source inside it.
"""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

from rayform.core.errors import LaunchError
from rayform.node.buckets import Bucket

T = TypeVar("T")

_AT_ONCE = 8


class NotThereError(LaunchError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} does not exist")


class Progress:
    """This one shows nothing."""

    def begin(self, total_bytes: int) -> None:
        pass

    def advance(self, count: int) -> None:
        pass


UNWATCHED = Progress()


class Place(ABC):
    @abstractmethod
    def upload(self, source: Path, destination: str, progress: Progress = UNWATCHED) -> None: ...

    @abstractmethod
    def download(self, source: str, target: Path, progress: Progress = UNWATCHED) -> None:
        """The source, be it a file or a folder, becomes `target` itself."""


class BucketPlace(Place):
    def __init__(self, open_bucket: Callable[[], AbstractContextManager[Bucket]]) -> None:
        self._open = open_bucket

    def upload(self, source: Path, destination: str, progress: Progress = UNWATCHED) -> None:
        key = _key(destination)
        with self._open() as bucket:
            if not key or destination.endswith("/") or bucket.sizes(f"{key}/").keys() - {key}:
                key = posixpath.join(key, source.name)
            files = {path: posixpath.normpath(f"{key}/{path.relative_to(source)}") for path in files_in(source)}
            progress.begin(sum(path.stat().st_size for path in files))
            _for_each(lambda path: bucket.upload(path, files[path], progress.advance), list(files))

    def download(self, source: str, target: Path, progress: Progress = UNWATCHED) -> None:
        key = _key(source)
        with self._open() as bucket:
            below = {name: size for name, size in bucket.sizes(key).items() if f"{name}/".startswith(key and f"{key}/")}
            if not below:
                raise NotThereError(posixpath.join(bucket.url, key))
            # pyarrow marks a folder with an empty object, whose name may or may not end in a slash.
            folders = {name.rpartition("/")[0] for name in below}
            files = {
                name: _inside(target, name.removeprefix(key)) for name in below.keys() - folders if name[-1:] not in "/"
            }
            progress.begin(sum(below[name] for name in files))
            for path in files.values():
                path.parent.mkdir(parents=True, exist_ok=True)
            _for_each(lambda name: bucket.download(name, files[name], progress.advance), list(files))


def files_in(source: Path) -> Iterator[Path]:
    return (path for path in ([source] if source.is_file() else sorted(source.rglob("*"))) if path.is_file())


def _key(path: str) -> str:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise LaunchError(f"{path} leads out of the storage")
    return "/".join(parts)


def _inside(folder: Path, name: str) -> Path:
    """An object's name is any text, and nodes choose it."""
    return folder / _key(name)


def _for_each(function: Callable[[T], None], items: list[T]) -> None:
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
