"""The `buckets` and `storage` keys."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from rayform.spec.declarations import CLOUDS, OnChange
from rayform.spec.findings import Finding
from rayform.spec.values import Many, MaybeOutput, Model, Text, matching
from rayform.spec.yaml_file import resolve_scalars

BUCKET_PATH = r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9](/[^\0-\x1f]+)?"


def normal_bucket_path(text: str) -> str:
    """Returns `bucket` or `bucket/prefix`, from the ways in which people write either."""
    return text.removeprefix("s3://").removeprefix("gs://").removesuffix("/*").rstrip("/")


BucketPath = Annotated[
    Text, AfterValidator(normal_bucket_path), matching(BUCKET_PATH, "a bucket name with an optional /prefix")
]


class Buckets(Model):
    read: Annotated[MaybeOutput[Many[MaybeOutput[BucketPath]]], OnChange.LIVE, CLOUDS] = ()
    """Buckets that all nodes may read, each with an optional `/prefix`."""
    write: Annotated[MaybeOutput[Many[MaybeOutput[BucketPath]]], OnChange.LIVE, CLOUDS] = ()
    """Buckets that all nodes may read and write, each with an optional `/prefix`."""


def storage_setting(value: Any) -> bool | str:
    value = resolve_scalars(value)
    if value in ("true", "false"):
        return bool(value == "true")
    if isinstance(value, bool):
        return value
    if not isinstance(value, str) or not value.strip("/"):
        raise ValueError(f"must be true, false, a bucket's URL or a folder, not {value!r}")
    return value.removesuffix("/*").rstrip("/")


def check_storage(url: str | None, pattern: str, expected: str) -> Iterator[Finding]:
    if url and not re.fullmatch(pattern, url, re.ASCII):
        yield Finding(("storage",), f"{url!r} is not {expected}", "write that, or true to have one made")


def buckets_of_another_cloud(data: Mapping[str, Any]) -> Iterator[Finding]:
    """Takes the spec as it was written."""
    foreign, kind = ("gs://", "an S3 bucket") if "aws" in data else ("s3://", "a Cloud Storage bucket")
    buckets = data.get("buckets")
    for access, listed in buckets.items() if isinstance(buckets, dict) and {"aws", "gcp"} & data.keys() else ():
        for index, path in enumerate(listed if isinstance(listed, list) else [listed]):
            if isinstance(path, str) and path.startswith(foreign):
                fix = f"name {kind}, or give the nodes a key for the other cloud in software.secrets"
                yield Finding(("buckets", access, index), f"{path} is in another cloud than the cluster", fix)
