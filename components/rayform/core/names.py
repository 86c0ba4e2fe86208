"""Names and paths that the launcher, the config and the nodes agree on."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

# GCP's limit, once Ray has added its 28 characters to a worker's name.
MAX_CLUSTER_NAME = 35


def digest(value: Any, length: int = 12) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def cluster_name(name: str, stack: str, *rest: str) -> str:
    """Names the cluster. Ray knows a cluster by its name alone, so it ends in a digest of all that sets it apart."""
    suffix = digest([name, stack, *rest], 6)
    words = re.sub(r"[^a-z0-9]+", "-", f"{name}-{stack}".lower())
    return f"{words[: MAX_CLUSTER_NAME - len(suffix) - 1].rstrip('-')}-{suffix}"


def shortened(name: str, limit: int) -> str:
    return name if len(name) <= limit else f"{name[: limit - 7].rstrip('-_')}-{digest(name, 6)}"


def group_of(node_type: str) -> str:
    return node_type.partition("--")[0]


def group_id(name: str) -> str:
    """A short stand-in for the group's name in the head's tags."""
    return digest(name, 5)


def spare_group_id(name: str) -> str:
    """The id of a group whose usual one is not unique. It is made of letters that no usual one has."""
    return "".join("ghijklmnopqrstuvwxyz"[byte % 20] for byte in bytes.fromhex(digest([name], 10)))


def group_ids(names: Collection[str]) -> dict[str, str]:
    uses = Counter(map(group_id, names))
    return {name: spare_group_id(name) if uses[group_id(name)] > 1 else group_id(name) for name in names}


def bucket_name(cluster: str, *place: str) -> str:
    """Names the bucket for `storage: true`. Bucket names are global, so it depends on the account and region too."""
    return f"rayform-{cluster}-{digest(place, 8)}"


def records_bucket(bucket: str) -> str:
    return f"{bucket}-records"


def workspace_path(cluster: str) -> str:
    """The launcher's folder for the key, the token and the log. It is spelt the same on every machine."""
    return f"~/.rayform/{cluster}"
