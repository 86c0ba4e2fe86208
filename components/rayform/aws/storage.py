"""A cluster's S3 bucket for results, or the one for its records."""

from botocore.exceptions import ClientError

from rayform.aws.account import Account, explained
from rayform.core.errors import LaunchError
from rayform.launch.request import ProviderSettings
from rayform.launch.storage import BucketStore, StorageRequest

_PRIVATE = ("BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets")
_ENCRYPTED = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}
# The parts of an upload whose node died would bill for ever, and no listing shows them.
_DROP_BROKEN_UPLOADS = {
    "ID": "drop-broken-uploads",
    "Status": "Enabled",
    "Filter": {"Prefix": ""},
    "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 7},
}


class S3Store(BucketStore):
    GB_MONTH = 0.023

    def __init__(self, request: StorageRequest, credentials: ProviderSettings) -> None:
        self._request = request
        self._s3 = Account(f"the bucket {request.name}", request.place, credentials).client("s3")
        # With the owner named, S3 refuses every call if somebody else has taken the name.
        self._bucket = {"Bucket": request.name, "ExpectedBucketOwner": request.place["account"]}

    def ensure(self) -> str:
        name, region = self._request.name, self._request.place["region"]
        with explained(f"set up the bucket {name}"):
            if not self.exists():
                where = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
                self._s3.create_bucket(Bucket=name, **where)
                self._s3.get_waiter("bucket_exists").wait(**self._bucket)
            # The tags come last, so one without them is not set up yet. After that, the user's changes to these stay.
            if not (present := self._tags()):
                self._s3.put_bucket_encryption(
                    **self._bucket, ServerSideEncryptionConfiguration={"Rules": [_ENCRYPTED]}
                )
                self._s3.put_bucket_lifecycle_configuration(
                    **self._bucket, LifecycleConfiguration={"Rules": [_DROP_BROKEN_UPLOADS]}
                )
            private = dict.fromkeys(_PRIVATE, True)
            self._s3.put_public_access_block(**self._bucket, PublicAccessBlockConfiguration=private)
            tags = [{"Key": key, "Value": value} for key, value in (present | self._request.tags).items()]
            self._s3.put_bucket_tagging(**self._bucket, Tagging={"TagSet": tags})
        return f"s3://{name}"

    def exists(self) -> bool:
        with explained(f"look for the bucket {self._request.name}"):
            try:
                self._s3.head_bucket(**self._bucket)
            except ClientError as error:
                if _code(error) == "403":
                    raise LaunchError(
                        f"the bucket {self._request.name} belongs to another account, or these credentials lack"
                        " s3:ListBucket on it. Grant that, or set `storage` to the URL of a bucket of yours."
                    ) from None
                if _code(error) != "404":
                    raise
                return False
        return True

    def remove_if_empty(self) -> bool:
        with explained(f"remove the bucket {self._request.name}"):
            try:
                self._s3.delete_bucket(**self._bucket)
            except ClientError as error:
                if _code(error) not in ("BucketNotEmpty", "NoSuchBucket"):
                    raise
                return _code(error) == "NoSuchBucket"
        return True

    def empty(self) -> None:
        with explained(f"empty the bucket {self._request.name}"):
            for page in self._s3.get_paginator("list_objects_v2").paginate(**self._bucket):
                if keys := [{"Key": each["Key"]} for each in page.get("Contents", [])]:
                    self._s3.delete_objects(**self._bucket, Delete={"Objects": keys})

    def _tags(self) -> dict[str, str]:
        try:
            return {tag["Key"]: tag["Value"] for tag in self._s3.get_bucket_tagging(**self._bucket)["TagSet"]}
        except ClientError as error:
            if _code(error) != "NoSuchTagSet":
                raise
            return {}


def _code(error: ClientError) -> str:
    return error.response["Error"]["Code"]
