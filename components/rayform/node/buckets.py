"""Files in S3, in Cloud Storage or in a folder, behind one interface. Heads and the CLI both use it."""

from __future__ import annotations

import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from .atomic import draft_in

Advance = Callable[[int], object]
"""Is told of each further count of bytes that has been copied."""


def unwatched(count: int) -> None:
    pass


class Bucket(ABC):
    """Keys are relative to the URL that it was opened with."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.name, _, prefix = url.partition("://")[2].partition("/")
        self.prefix = f"{prefix}/" if prefix else ""

    @abstractmethod
    def sizes(self, start: str) -> dict[str, int]:
        """The size of each file whose key begins like this."""

    @abstractmethod
    def upload(self, path: Path, key: str, advance: Advance = unwatched) -> None: ...

    @abstractmethod
    def download(self, key: str, path: Path, advance: Advance = unwatched) -> None: ...

    def exists(self) -> bool:
        return True

    def write_text(self, key: str, text: str) -> None:
        # In memory where it can be, as a head's disk may be full.
        with tempfile.NamedTemporaryFile("w", dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as file:
            print(text, file=file, flush=True)
            self.upload(Path(file.name), key)


class Folder(Bucket):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        # A local node has a home folder of its own.
        home = os.environ.get("RAYFORM_LAUNCHER_HOME") or Path.home()
        self._root = Path(home, url.removeprefix("~/"))

    def sizes(self, start: str) -> dict[str, int]:
        named = self._root / start
        found = [named] if named.is_file() else named.rglob("*")
        return {path.relative_to(self._root).as_posix(): path.stat().st_size for path in found if path.is_file()}

    def upload(self, path: Path, key: str, advance: Advance = unwatched) -> None:
        (self._root / key).parent.mkdir(parents=True, exist_ok=True)
        _copy(path, self._root / key, advance)

    def download(self, key: str, path: Path, advance: Advance = unwatched) -> None:
        _copy(self._root / key, path, advance)


def _copy(source: Path, target: Path, advance: Advance) -> None:
    with draft_in(target.parent) as draft:
        shutil.copy(source, draft)
        draft.replace(target)
    advance(target.stat().st_size)


def as_this_node(url: str, region: str = "") -> Bucket:
    """Opens it with the rights of the machine that this runs on."""
    if url.startswith("s3://"):
        import boto3

        from .clouds.s3_bucket import S3Bucket

        return S3Bucket(url, boto3.Session(region_name=region).client("s3"))
    if url.startswith("gs://"):
        import google.auth

        from .clouds.gcp_api import SCOPES, Api
        from .clouds.gcs_bucket import GcsBucket

        return GcsBucket(url, Api(google.auth.default(SCOPES)[0]))
    return Folder(url)
