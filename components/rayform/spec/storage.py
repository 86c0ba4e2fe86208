"""The `buckets` and `storage` keys."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator

from rayform.spec.problems import Problem
from rayform.spec.values import Many, MaybeOutput, Model, Text, matching
from rayform.spec.yaml_file import resolve_scalars

_BUCKET_PATH = r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9](/[^\0-\x1f]+)?"
_STORAGE_FORMS = {
    "aws": (f"s3://{_BUCKET_PATH}", "a URL such as s3://my-bucket/results"),
    "gcp": (f"gs://{_BUCKET_PATH}", "a URL such as gs://my-bucket/results"),
    "slurm": (r"(/|~/|\$\{?\w)[^\0-\x1f,:]*", "a shared folder such as ${SCRATCH}/results, with no comma or colon"),
    "local": (r"(/|~/)[^\0-\x1f]+", "a folder such as ~/results"),
}


def normal_bucket_path(text: str) -> str:
    """`bucket` or `bucket/prefix`, from the ways in which people write either."""
    return text.removeprefix("s3://").removeprefix("gs://").removesuffix("/*").rstrip("/")


BucketPath = Annotated[
    Text, AfterValidator(normal_bucket_path), matching(_BUCKET_PATH, "a bucket name with an optional /prefix")
]


class Buckets(Model):
    read: MaybeOutput[Many[MaybeOutput[BucketPath]]] = ()
    """Buckets that all nodes may read, each with an optional `/prefix`."""
    write: MaybeOutput[Many[MaybeOutput[BucketPath]]] = ()
    """Buckets that all nodes may read and write, each with an optional `/prefix`."""


def storage_setting(value: Any) -> bool | str:
    value = resolve_scalars(value)
    if value in ("true", "false"):
        return bool(value == "true")
    if isinstance(value, bool):
        return value
    if not isinstance(value, str) or not value.strip("/"):
        raise ValueError("must be true, false, a bucket's URL or a folder")
    return value.removesuffix("/*").rstrip("/")


def check_storage(url: str, target: str) -> Iterator[Problem]:
    pattern, expected = _STORAGE_FORMS[target]
    if not re.fullmatch(pattern, url, re.ASCII):
        yield Problem(("storage",), f"{url!r} is not {expected}; write that, or true to have one made")
