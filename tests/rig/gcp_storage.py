"""A fake of Cloud Storage's JSON API, for pyarrow and for rayform. It judges each call by the bucket's IAM policy."""

import email
import json
import re
from dataclasses import dataclass, field

from werkzeug import Request, Response

from tests.rig import gcp_iam
from tests.rig.gcp_errors import ApiError

_ROUTE = re.compile(r"(?:/upload|/download)?/storage/v1/b(?:/([^/]+)(?:/(iam|o)(?:/(.+))?)?)?")


@dataclass
class Bucket:
    project: str
    settings: dict
    policy: dict = field(default_factory=dict)
    objects: dict = field(default_factory=dict)
    """By name: the content and the custom metadata."""

    @property
    def is_uniform(self):
        return self.settings.get("iamConfiguration", {}).get("uniformBucketLevelAccess", {}).get("enabled")


class CloudStorage:
    def __init__(self, admin):
        """`admin` is the account that may do anything, in any project."""
        self.buckets, self.denied = {}, []
        self._admin, self._uploads = admin, []

    def add_bucket(self, name, project="my-project"):
        uniform = {"iamConfiguration": {"uniformBucketLevelAccess": {"enabled": True}}}
        self.buckets[name] = Bucket(project, {"name": name, **uniform})
        return self.buckets[name]

    @Request.application
    def __call__(self, request):
        try:
            return self.answer(request, request.headers.get("Authorization", "").removeprefix("Bearer "))
        except ApiError as error:
            return error.answer

    def answer(self, request, account):
        name, part, key = _ROUTE.fullmatch(request.path).groups()
        if name is None:
            self._require(account, "buckets.list" if request.method == "GET" else "buckets.create", None)
            answer = self._in_project(request)
        elif name not in self.buckets:
            raise ApiError(404, "The specified bucket does not exist.", "notFound")
        elif key:
            answer = self._object(request, account, name, key)
        elif part == "o":
            answer = (self._list if request.method == "GET" else self._upload)(request, account, name)
        else:
            answer = (self._policy if part else self._bucket)(request, account, name)
        return answer if isinstance(answer, Response) else Response(json.dumps(answer), content_type="application/json")

    def _require(self, account, permission, name, key=None):
        resource = f"projects/_/buckets/{name}" + (f"/objects/{key}" if key else "")
        policy = self.buckets[name].policy if name else {}
        if account != self._admin and not gcp_iam.grants(policy, account, f"storage.{permission}", resource):
            self.denied.append((permission, key or name))
            raise ApiError(403, f"{account} does not have storage.{permission} access to {resource}", "forbidden")

    def _in_project(self, request):
        project = request.args["project"]
        if request.method == "GET":
            names = [name for name in self.buckets if name.startswith(request.args.get("prefix", ""))]
            items = [self.buckets[name].settings for name in names if self.buckets[name].project == project]
            return {"items": items} if items else {}
        name = request.json["name"]
        if not re.fullmatch(r"(?!goog|.*google)[a-z0-9][a-z0-9_-]{1,61}[a-z0-9]", name):
            raise ApiError(400, f"Invalid bucket name: '{name}'")
        if name in self.buckets:
            raise ApiError(409, "The requested bucket name is not available.", "conflict")
        self.buckets[name] = Bucket(project, request.json)
        return request.json

    def _bucket(self, request, account, name):
        bucket = self.buckets[name]
        self._require(account, "buckets." + {"GET": "get", "PATCH": "update", "DELETE": "delete"}[request.method], name)
        if request.method == "PATCH":
            bucket.settings |= {key: bucket.settings.get(key, {}) | value for key, value in request.json.items()}
        if request.method != "DELETE":
            return bucket.settings
        if bucket.objects:
            raise ApiError(409, "The bucket you tried to delete is not empty.", "conflict")
        del self.buckets[name]
        return Response(status=204)

    def _policy(self, request, account, name):
        bucket = self.buckets[name]
        self._require(account, "buckets.getIamPolicy" if request.method == "GET" else "buckets.setIamPolicy", name)
        if request.method == "PUT":
            if not bucket.is_uniform and any("condition" in each for each in request.json.get("bindings") or ()):
                raise ApiError(412, "To set IAM conditions, enable uniform bucket-level access.", "conditionNotMet")
            bucket.policy = request.json
        return bucket.policy | {"etag": "BwE="}

    def _describe(self, name, key):
        content, metadata = self.buckets[name].objects[key]
        return {"bucket": name, "name": key, "size": str(len(content)), "generation": "1", "metadata": metadata}

    def _list(self, request, account, name):
        # Judged on the bucket, whatever the prefix.
        self._require(account, "objects.list", name)
        prefix, items, folders = request.args.get("prefix", ""), [], set()
        for key in sorted(each for each in self.buckets[name].objects if each.startswith(prefix)):
            first, slash, rest = key.removeprefix(prefix).partition("/")
            if slash and request.args.get("delimiter"):
                folders.add(f"{prefix}{first}/")
                if rest or request.args.get("includeTrailingDelimiter") != "true":
                    continue
            items.append(self._describe(name, key))
        return {"items": items, "prefixes": sorted(folders)}

    def _object(self, request, account, name, key):
        key, _, copy = key.partition(f"/rewriteTo/b/{name}/o/")
        objects = self.buckets[name].objects
        self._require(account, "objects.delete" if request.method == "DELETE" else "objects.get", name, key)
        if key not in objects:
            raise ApiError(404, f"No such object: {name}/{key}", "notFound")
        if request.method == "DELETE":
            del objects[key]
            return Response(status=204)
        if copy:
            self._admit_write(request, account, name, copy)
            objects[copy] = objects[key]
            return {"done": True, "resource": self._describe(name, copy)}
        if request.args.get("alt") != "media":
            return self._describe(name, key)
        content = objects[key][0]
        return Response(content).make_conditional(request, accept_ranges=True, complete_length=len(content))

    def _admit_write(self, request, account, name, key):
        self._require(account, "objects.create", name, key)
        if key in self.buckets[name].objects:
            if request.args.get("ifGenerationMatch") == "0":
                raise ApiError(412, "At least one of the pre-conditions did not hold.", "conditionNotMet")
            self._require(account, "objects.delete", name, key)

    def _upload(self, request, account, name):
        """A resumable upload must send its content in one piece, as pyarrow does with a small file."""
        if "upload_id" in request.args:
            details, content = self._uploads[int(request.args["upload_id"])], request.get_data()
        elif request.args["uploadType"] == "media":
            if request.content_length is None:
                raise ApiError(411, "Length Required")
            details, content = request.args.to_dict(), request.get_data()
            self._admit_write(request, account, name, details["name"])
        elif request.args["uploadType"] == "multipart":
            message = email.message_from_bytes(f"Content-Type: {request.content_type}\n\n".encode() + request.data)
            described, content = (each.get_payload(decode=True) for each in message.get_payload())
            details = request.args.to_dict() | json.loads(described)
            self._admit_write(request, account, name, details["name"])
        else:
            details = request.args.to_dict() | json.loads(request.get_data() or "{}")
            self._admit_write(request, account, name, details["name"])
            self._uploads.append(details)
            return Response(headers={"Location": f"{request.base_url}?upload_id={len(self._uploads) - 1}"})
        self.buckets[name].objects[details["name"]] = content, details.get("metadata", {})
        return self._describe(name, details["name"])
