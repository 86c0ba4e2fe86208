"""Calls Google's APIs from many threads, and tries again while they throttle or fail for now."""

from __future__ import annotations

import random
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any, TypeVar

from google.auth.exceptions import TransportError
from google.auth.transport.requests import AuthorizedSession, Request
from requests import RequestException

Json = dict[str, Any]
T = TypeVar("T")

SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
ALIVE = ("PROVISIONING", "STAGING", "RUNNING")
AT_ONCE = 200
"""The most instances that one caller changes at a time."""

_PAUSES = (0.5, 1, 2, 4, 8, 16, 30, 30, 30)
"""Seconds. Together they outlast a rate limit, which is counted by the minute."""
_THROTTLED = {"rateLimitExceeded", "userRateLimitExceeded", "RATE_LIMIT_EXCEEDED", "RESOURCE_OPERATION_RATE_EXCEEDED"}
_IN_FLUX = {"resourceNotReady", "RESOURCE_NOT_READY", "conditionNotMet", "CONDITION_NOT_MET"}
# An operation's `wait` answers within two minutes.
_TIMEOUTS = (20, 150)


class GcpError(Exception):
    """A refused call, or a failed operation, which has no status. Its text is one line, as the logs' readers need."""

    def __init__(self, error: Json, status: int | None = None) -> None:
        details = error.get("errors") or []
        self.status = status
        self.reasons = {each.get("reason") or each.get("code", "") for each in details}
        message = error.get("message") or " ".join(each.get("message", "") for each in details)
        heading = " ".join([f"HttpError {status}" if status else "The operation failed with", *sorted(self.reasons)])
        super().__init__(f"{heading}: {' '.join(message.split())}")

    @property
    def is_overload(self) -> bool:
        return self.status in (429, 500, 502, 503, 504) or bool(self.reasons & _THROTTLED)

    @property
    def passes(self) -> bool:
        """Whether the same change may be accepted later."""
        return self.is_overload or bool(self.reasons & _IN_FLUX)


def may_pass(error: Exception) -> bool:
    return error.is_overload if isinstance(error, GcpError) else isinstance(error, (RequestException, TransportError))


def retried(attempt: Callable[[], T], worth_retrying: Callable[[Exception], bool]) -> T:
    for pause in _PAUSES:
        try:
            return attempt()
        except Exception as error:
            if not worth_retrying(error):
                raise
        time.sleep(pause * random.uniform(0.75, 1.25))
    return attempt()


def for_each(function: Callable[[T], object], items: Iterable[T]) -> None:
    """Calls it on all items concurrently. Once every call has ended, raises the first error."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        calls = [pool.submit(function, item) for item in items]
    for call in calls:
        call.result()


class Api:
    def __init__(self, credentials: Any) -> None:
        self._credentials = credentials
        self._signing_in = threading.Lock()
        self._idle_sessions: deque[AuthorizedSession] = deque()

    def token(self) -> str:
        """An access token with some minutes left, if the credentials can be renewed."""
        with self._signing_in:
            if not self._credentials.valid:
                self._credentials.refresh(Request())
            return str(self._credentials.token)

    def call(self, method: str, url: str, body: Json | None = None, **query: str | None) -> Json:
        answer = retried(lambda: self.request(method, url, json=body, params=query), may_pass)
        return dict(answer.json()) if answer.content else {}

    def items(self, url: str, **query: str) -> Iterator[Json]:
        """Yields the items of every page."""
        while True:
            page = self.call("GET", url, None, **query)
            yield from page.get("items", [])
            if not page.get("nextPageToken"):
                return
            query["pageToken"] = page["nextPageToken"]

    def request(self, method: str, url: str, **options: Any) -> Any:
        """Sends it once, with the options of `requests`, and returns the response."""
        self.token()  # Or every thread would renew it.
        try:
            session = self._idle_sessions.pop()
        except IndexError:
            session = AuthorizedSession(self._credentials)
        answer = session.request(method, url, timeout=_TIMEOUTS, **options)
        self._idle_sessions.append(session)
        if answer.ok:
            return answer
        try:
            error = dict(answer.json()["error"])
        except (KeyError, TypeError, ValueError):  # A proxy's own page.
            error = {"message": answer.text[:300]}
        raise GcpError(error, answer.status_code)


class Instances:
    """The Compute Engine instances of one zone."""

    def __init__(self, api: Api, project: str, zone: str) -> None:
        self._api = api
        self._zone = f"https://compute.googleapis.com/compute/v1/projects/{project}/zones/{zone}"
        self._url = f"{self._zone}/instances"

    def of_cluster(self, cluster: str) -> list[Json]:
        """Lists the cluster's instances, in any state."""
        return list(self._api.items(self._url, filter=f"labels.ray-cluster-name = {cluster}"))

    def find(self, name: str) -> Json | None:
        return self._unless_gone("GET", name)

    def create(self, instance: Json, template: str | None = None) -> None:
        """Returns when it runs."""

        def start() -> Json:
            # With the id, Compute Engine knows a request that is sent again because its answer was lost.
            request_id = str(uuid.uuid4())
            return self._api.call("POST", self._url, instance, requestId=request_id, sourceInstanceTemplate=template)

        self._complete(start)

    def add_labels(self, name: str, labels: Mapping[str, str], remove: Collection[str] = ()) -> None:
        def start() -> Json:
            instance = self._api.call("GET", f"{self._url}/{name}")
            kept = {key: value for key, value in instance["labels"].items() if key not in remove}
            body = {"labels": {**kept, **labels}, "labelFingerprint": instance["labelFingerprint"]}
            return self._api.call("POST", f"{self._url}/{name}/setLabels", body)

        self._complete(start)

    def start_delete(self, name: str) -> Json | None:
        """Returns the operation, or None if the instance is gone."""
        return self._unless_gone("DELETE", name)

    def wait(self, operation: Json) -> None:
        """Returns when the operation has ended, however long that takes, and raises its error."""
        while operation["status"] != "DONE":
            asked = time.monotonic()
            operation = self._api.call("POST", f"{self._zone}/operations/{operation['name']}/wait")
            if operation["status"] != "DONE":  # Under load, `wait` answers at once.
                time.sleep(max(0, asked + 1 - time.monotonic()))
        if "error" in operation:
            raise GcpError(operation["error"])

    def _complete(self, start: Callable[[], Json]) -> None:
        def worth_retrying(error: Exception) -> bool:
            # `call` has already waited out an overload that came with a status.
            return isinstance(error, GcpError) and error.passes and not (error.status and error.is_overload)

        retried(lambda: self.wait(start()), worth_retrying)

    def _unless_gone(self, method: str, name: str) -> Json | None:
        try:
            return self._api.call(method, f"{self._url}/{name}")
        except GcpError as error:
            if error.status != 404:
                raise
            return None


def started_at(instance: Json) -> float:
    return datetime.fromisoformat(instance["creationTimestamp"]).timestamp()


def private_address(instance: Json) -> str | None:
    address: str | None = instance["networkInterfaces"][0].get("networkIP")
    return address


def public_address(instance: Json) -> str | None:
    address: str | None = (instance["networkInterfaces"][0].get("accessConfigs") or [{}])[0].get("natIP")
    return address
