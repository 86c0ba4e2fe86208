"""A cluster's Cloud Storage bucket for results, or the one for its records."""

from typing import Any

from rayform.core.errors import LaunchError
from rayform.gcp.credentials import load
from rayform.gcp.errors import explained
from rayform.launch.request import ProviderSettings
from rayform.launch.storage import BucketStore, StorageRequest
from rayform.node.clouds.gcp_api import Api, GcpError, for_each
from rayform.node.clouds.gcs_bucket import GcsBucket

_BUCKETS = "https://storage.googleapis.com/storage/v1/b"
_PRIVATE = {"uniformBucketLevelAccess": {"enabled": True}, "publicAccessPrevention": "enforced"}
# Only a new bucket gets these, so that the user's later changes to them stay.
_AT_FIRST = {
    # By default every replaced checkpoint would bill for another week, also after destroy.
    "softDeletePolicy": {"retentionDurationSeconds": "0"},
    "lifecycle": {"rule": [{"action": {"type": "AbortIncompleteMultipartUpload"}, "condition": {"age": 7}}]},
}


class GcsStore(BucketStore):
    GB_MONTH = 0.02

    def __init__(self, request: StorageRequest, credentials: ProviderSettings) -> None:
        self._request, self._name, self._project = request, request.name, request.place["project"]
        with explained("sign in", self._project):
            self._api = Api(load(credentials))

    def ensure(self) -> str:
        settings = {"iamConfiguration": _PRIVATE} | ({"labels": self._request.tags} if self._request.tags else {})
        with explained(f"set up the bucket {self._name}", self._project):
            if self.exists():
                self._api.call("PATCH", f"{_BUCKETS}/{self._name}", settings)
            else:
                self._create({"name": self._name, "location": self._request.place["region"], **settings, **_AT_FIRST})
        return f"gs://{self._name}"

    def exists(self) -> bool:
        """Whether this project has it. Names are global, and a stranger's bucket can be open to anyone."""
        with explained(f"look for the bucket {self._name}", self._project):
            similar = self._api.items(_BUCKETS, project=self._project, prefix=self._name)
            return any(bucket["name"] == self._name for bucket in similar)

    def remove_if_empty(self) -> bool:
        if not self.exists():
            return True
        with explained(f"remove the bucket {self._name}", self._project):
            try:
                self._api.call("DELETE", f"{_BUCKETS}/{self._name}")
            except GcpError as error:
                if error.status not in (404, 409):  # gone, or not empty
                    raise
                return error.status == 404
        return True

    def empty(self) -> None:
        bucket = GcsBucket(f"gs://{self._name}", self._api)
        with explained(f"empty the bucket {self._name}", self._project):
            for_each(bucket.delete, bucket.sizes(""))

    def _create(self, bucket: dict[str, Any]) -> None:
        try:
            self._api.call("POST", _BUCKETS, bucket, project=self._project)
        except GcpError as error:
            if error.status != 409:
                raise
            # It is ours if the request was sent again after a lost answer.
            if not self.exists():
                raise LaunchError(
                    f"the bucket {self._name} exists, but not in the project {self._project}."
                    " Set `storage` to the URL of a bucket of yours."
                ) from None
