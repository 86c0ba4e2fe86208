"""Files in Cloud Storage."""

from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from ..atomic import draft_in
from ..buckets import Advance, Bucket, unwatched
from .gcp_api import Api, GcpError, may_pass, retried

_HOST = "https://storage.googleapis.com"
_PIECE = 2**20


class GcsBucket(Bucket):
    def __init__(self, url: str, api: Api) -> None:
        super().__init__(url)
        self._api, self._objects = api, f"storage/v1/b/{self.name}/o"

    def exists(self) -> bool:
        try:
            self._api.call("GET", f"{_HOST}/{self._objects}", maxResults="1")
        except GcpError as error:
            if error.status != 404:
                raise
            return False
        return True

    def sizes(self, start: str) -> dict[str, int]:
        found = self._api.items(f"{_HOST}/{self._objects}", prefix=self.prefix + start)
        return {each["name"].removeprefix(self.prefix): int(each["size"]) for each in found}

    def upload(self, path: Path, key: str, advance: Advance = unwatched) -> None:
        def attempt() -> None:
            with path.open("rb") as file:
                query = {"uploadType": "media", "name": self.prefix + key}
                content = _Watched(file, path.stat().st_size, advance) or b""
                self._api.request("POST", f"{_HOST}/upload/{self._objects}", params=query, data=content)

        retried(attempt, may_pass)

    def download(self, key: str, path: Path, advance: Advance = unwatched) -> None:
        def attempt() -> None:
            file.seek(0)
            with self._api.request("GET", self._url_of(key), params={"alt": "media"}, stream=True) as answer:
                for piece in answer.iter_content(_PIECE):
                    advance(file.write(piece))

        with draft_in(path.parent) as draft:
            with draft.open("wb") as file:
                retried(attempt, may_pass)
            draft.replace(path)

    def delete(self, key: str) -> None:
        self._api.call("DELETE", self._url_of(key))

    def _url_of(self, key: str) -> str:
        return f"{_HOST}/{self._objects}/{quote(self.prefix + key, safe='')}"


class _Watched:
    """A request's body that says how far it has been read. It ends at `size`, even if the file is still growing."""

    def __init__(self, file: BinaryIO, size: int, advance: Advance) -> None:
        self._file, self._size, self._advance = file, size, advance

    def __len__(self) -> int:
        return self._size

    def read(self, count: int) -> bytes:
        piece = self._file.read(min(count, self._size - self._file.tell()))
        self._advance(len(piece))
        return piece
