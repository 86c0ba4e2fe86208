"""A cluster's Compute Engine instances."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import AuthorizedSession
from google.auth.transport.requests import Request as Transport
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from rayform.gcp import credentials
from rayform.gcp.advice import ADVICE
from rayform.gcp.tools import tools
from rayform.launch.errors import LaunchError
from rayform.launch.fleet import Node
from rayform.launch.request import Request, Secrets
from rayform.launch.ssh import SshFleet

_AT_ONCE = 16
_RETRY = Retry(total=8, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504), allowed_methods=None)


class GceFleet(SshFleet):
    """Every call names the project, so credentials for another one are refused and never find it empty."""

    advice = ADVICE

    def __init__(self, request: Request, secrets: Secrets) -> None:
        super().__init__(request.config["auth"])
        self._request = request
        self.project_url = f"https://compute.googleapis.com/compute/v1/projects/{request.place['project']}"
        self._zone = f"{self.project_url}/zones/{request.place['zone']}"
        self._instances = f"{self._zone}/instances"
        with _explained("sign in"):
            self._credentials = credentials.load(secrets.credentials)
        self._session = AuthorizedSession(self._credentials)
        self._session.mount("https://", HTTPAdapter(max_retries=_RETRY, pool_maxsize=_AT_ONCE))

    def call(self, action: str, method: str, url: str, *, missing_ok: bool = False, **options: Any) -> dict[str, Any]:
        with _explained(action):
            answer = self._session.request(method, url, timeout=60, **options)
            if not answer.ok and not (missing_ok and answer.status_code == 404):
                raise LaunchError(
                    f"could not {action} in the GCP project {self._request.place['project']}:"
                    f" {answer.json()['error']['message']}. Check that these are the stack's credentials."
                )
            return dict(answer.json())

    def ray_environment(self) -> dict[str, str]:
        if not self._credentials.valid:
            with _explained("sign in"):
                self._credentials.refresh(Transport())
        names = (credentials.TOKEN_VARIABLE, "CLOUDSDK_AUTH_ACCESS_TOKEN")
        return os.environ | dict.fromkeys(names, self._credentials.token)

    def tools(self) -> Mapping[str, str]:
        return tools(through_iap="ssh_proxy_command" in self._auth)

    def run_at_boot(self, node_config: Mapping[str, Any], script: str) -> dict[str, Any] | None:
        items = node_config["metadata"]["items"]
        if any(item["key"].startswith("startup-script") for item in items):
            return None
        return {"metadata": {"items": [*items, {"key": "startup-script", "value": script}]}}

    def _listing(self) -> Iterator[dict[str, Any]]:
        query = {"filter": f"labels.ray-cluster-name = {self._request.cluster}"}
        while True:
            page = self.call("list the nodes", "GET", self._instances, params=query)
            yield from page.get("items", [])
            if "nextPageToken" not in page:
                return
            query["pageToken"] = page["nextPageToken"]

    def nodes(self) -> list[Node]:
        return [
            Node(
                id=each["name"],
                tags=each["labels"],
                running=each["status"] in ("PROVISIONING", "STAGING", "RUNNING"),
                private_address=each["networkInterfaces"][0].get("networkIP"),
                public_address=each["networkInterfaces"][0].get("accessConfigs", [{}])[0].get("natIP"),
            )
            for each in self._listing()
        ]

    def tag(self, nodes: Sequence[Node], tags: Mapping[str, str]) -> None:
        def label(node: Node) -> None:
            url = f"{self._instances}/{node.id}"
            instance = self.call("read a node", "GET", url)
            body = {"labels": {**instance["labels"], **tags}, "labelFingerprint": instance["labelFingerprint"]}
            operation = self.call("label a node", "POST", f"{url}/setLabels", json=body)
            while operation["status"] != "DONE":
                operation = self.call("label a node", "POST", f"{self._zone}/operations/{operation['name']}/wait")
            if "error" in operation:
                raise LaunchError(f"could not label {node.id}: {operation['error']}")

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(label, nodes))

    def terminate(self, nodes: Sequence[Node]) -> None:
        def delete(node: Node) -> None:
            self.call("delete a node", "DELETE", f"{self._instances}/{node.id}", missing_ok=True)

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(delete, nodes))


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except (GoogleAuthError, OSError, ValueError) as error:
        raise LaunchError(f"could not {action} on GCP: {error}") from None


open_fleet = GceFleet
