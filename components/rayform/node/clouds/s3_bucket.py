"""Files in S3."""

from pathlib import Path
from typing import Any

from ..buckets import Advance, Bucket, unwatched


class S3Bucket(Bucket):
    def __init__(self, url: str, client: Any) -> None:
        super().__init__(url)
        self._s3 = client

    def exists(self) -> bool:
        try:
            self._s3.head_bucket(Bucket=self.name)
        except self._s3.exceptions.ClientError as error:
            if error.response["Error"]["Code"] != "404":
                raise
            return False
        return True

    def sizes(self, start: str) -> dict[str, int]:
        pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=self.prefix + start)
        return {
            each["Key"].removeprefix(self.prefix): each["Size"] for page in pages for each in page.get("Contents", [])
        }

    def upload(self, path: Path, key: str, advance: Advance = unwatched) -> None:
        self._s3.upload_file(str(path), self.name, self.prefix + key, Callback=advance)

    def download(self, key: str, path: Path, advance: Advance = unwatched) -> None:
        self._s3.download_file(self.name, self.prefix + key, str(path), Callback=advance)
