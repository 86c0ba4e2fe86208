"""The `mounts` key."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, model_validator

from rayform.spec.declarations import AWS, CLOUDS, GCP, OnChange
from rayform.spec.findings import Finding, InvalidValueError
from rayform.spec.storage import BUCKET_PATH, normal_bucket_path
from rayform.spec.values import Model, Text, matching

NEW = "new"
KINDS = ("bucket", "efs", "fsx", "filestore", "nfs")
_IN_USE = re.compile(
    r"/(home|home/\w+|mnt|opt|root|tmp|usr/local|var|var/\w+)"
    r"|/(s?bin|boot|dev|etc|lib\w*|opt/rayform|proc|run|scratch|sys|usr)(/.*)?"
)
_ON_CHANGE = OnChange.RESTART


def _mount_point(text: str) -> str:
    path = str(PurePosixPath(text))
    if not re.fullmatch(r"(/(?!\.\.(/|$))[\w.+@-]+)+", path, re.ASCII):
        raise InvalidValueError(f"{text!r} is not a full path such as /data", "use letters, digits and ._-+@")
    if _IN_USE.fullmatch(path):
        raise InvalidValueError(f"the node needs {path} itself", "choose a path such as /data")
    return path


def _without_an_end(url: str) -> str:
    return url.removesuffix("/*").rstrip("/")


MountPoint = Annotated[Text, AfterValidator(_mount_point)]
BucketUrl = Annotated[
    Text, AfterValidator(_without_an_end), matching(f"(s3|gs)://{BUCKET_PATH}", "a URL such as s3://corpus/v2")
]
Efs = Annotated[Text, matching(rf"{NEW}|fs-[0-9a-f]{{8,40}}", f"`{NEW}` or an id such as fs-0123456789abcdef0")]
Fsx = Annotated[Text, matching(r"fs-[0-9a-f]{8,40}", "the id of an existing file system, such as fs-0123456789abcdef0")]
Filestore = Annotated[
    Text,
    matching(r"(projects/[^/]+/locations/[\w-]+/instances/)?(?!new$)[a-z][a-z0-9-]*", "an existing instance's name"),
]
NfsAddress = Annotated[Text, matching(r"\w[\w.-]*:/[^\0-\x1f]*", "an NFS address such as 10.0.0.5:/export")]


class Mount(Model):
    bucket: Annotated[BucketUrl | None, _ON_CHANGE, CLOUDS] = None
    """A bucket's URL, with an optional prefix. The nodes get the rights on it."""
    efs: Annotated[Efs | None, _ON_CHANGE, AWS.elsewhere(gcp="use filestore")] = None
    """`new`, or the id of an EFS file system."""
    fsx: Annotated[Fsx | None, _ON_CHANGE, AWS.elsewhere(gcp="use filestore")] = None
    """The id of an FSx for Lustre file system."""
    filestore: Annotated[Filestore | None, _ON_CHANGE, GCP.elsewhere(aws="use efs")] = None
    """A Filestore instance: its name if it is in the cluster's zone, or `projects/P/locations/L/instances/NAME`."""
    nfs: Annotated[NfsAddress | None, _ON_CHANGE, CLOUDS] = None
    """Any NFS server, as `HOST:/PATH`."""
    write: Annotated[bool | None, _ON_CHANGE, CLOUDS] = None
    """Whether nodes may write. By default they may, except in a bucket."""

    @model_validator(mode="before")
    @classmethod
    def _an_address_stands_for_it(cls, data: Any) -> Any:
        if not isinstance(data, str):
            return data
        if not re.match(r"[\w.-]+:/", data):
            raise InvalidValueError("is neither a bucket's URL nor an NFS address", "write one, or {efs: new}")
        return {"bucket" if "://" in data else "nfs": data}

    @model_validator(mode="after")
    def _has_one_source(self) -> "Mount":
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"must have exactly one of {', '.join(KINDS)}")
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind))

    @property
    def source(self) -> str:
        return str(getattr(self, self.kind))

    @property
    def is_writable(self) -> bool:
        return not self.bucket if self.write is None else self.write


def mounted_buckets(mounts: Mapping[str, Mount], writable: bool) -> list[str]:
    buckets = {each.bucket for each in mounts.values() if each.bucket and each.is_writable == writable}
    return sorted(map(normal_bucket_path, buckets))


def check_mounts(mounts: Mapping[str, Mount], files: Mapping[str, object], storage_form: str) -> Iterator[Finding]:
    for path, mount in mounts.items():
        if mount.bucket and not re.fullmatch(storage_form, mount.bucket):
            yield Finding(
                ("mounts", path), f"{mount.bucket} is in another cloud than the cluster", "copy the data over"
            )
        for other in (each for each in mounts if each.startswith(f"{path}/")):
            yield Finding(("mounts", other), f"is inside the mount {path}", "choose a path beside it")
        for place in (each for each in files if f"{each}/".startswith(f"{path}/")):
            yield Finding(
                ("files", place), f"is inside the mount {path}, which all nodes share", "choose another place"
            )
