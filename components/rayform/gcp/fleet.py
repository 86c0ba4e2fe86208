"""A cluster's Compute Engine instances."""

import contextlib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence

from rayform.core.plan import RayConfig
from rayform.core.reservations import Reservation
from rayform.gcp import credentials, prices, reservations
from rayform.gcp.errors import explained
from rayform.gcp.known_errors import KNOWN_ERRORS
from rayform.gcp.tools import tools
from rayform.launch.fleet import Node
from rayform.launch.request import ClusterRef, Secrets
from rayform.launch.ssh import SshFleet
from rayform.node.agent import boot_script
from rayform.node.buckets import Bucket
from rayform.node.clouds.gcp_api import (
    ALIVE,
    Api,
    GcpError,
    Instances,
    for_each,
    private_address,
    public_address,
    started_at,
)
from rayform.node.clouds.gcs_bucket import GcsBucket
from rayform.node.prices import Billables, Prices


class GceFleet(SshFleet):
    """Every call names the project, so credentials for another one are refused and never find it empty."""

    known_errors = KNOWN_ERRORS

    def __init__(self, ref: ClusterRef, secrets: Secrets) -> None:
        super().__init__(ref.config["auth"])
        self._cluster, self._project, self._settings = ref.cluster, ref.place["project"], secrets.credentials
        with explained("sign in", self._project):
            self._api = Api(credentials.load(self._settings))
        self._instances = Instances(self._api, self._project, ref.place["zone"])
        self._zone, self._region = ref.place["zone"], ref.place["zone"].rpartition("-")[0]

    def ray_environment(self) -> dict[str, str]:
        """Passes on the provider's settings, so that a `ray up` that outlasts its token can get another."""
        with explained("sign in", self._project):
            token = self._api.token()
        return os.environ | credentials.as_environment(self._settings) | {credentials.GCLOUD_TOKEN_VARIABLE: token}

    def tools(self) -> Mapping[str, str]:
        return tools(through_iap="ssh_proxy_command" in self._auth)

    def identity_variables(self) -> dict[str, str]:
        account = credentials.GcpProviderSettings.model_validate(self._settings).impersonate_service_account
        return {"CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT": account} if account else {}

    @contextlib.contextmanager
    def bucket(self, url: str) -> Iterator[Bucket]:
        with explained(f"use {url}", self._project):
            yield GcsBucket(url, self._api)

    def ends_itself(self, node_config: RayConfig) -> bool:
        return bool(boot_script.for_compute_engine(node_config))

    def prices(self, billables: Billables) -> Prices:
        return prices.prices(billables)

    def quotas(self, names: Collection[str]) -> dict[str, float]:
        limits: dict[str, float] = {}
        project = f"https://compute.googleapis.com/compute/v1/projects/{self._project}"
        for url in (project, f"{project}/regions/{self._region}"):
            with contextlib.suppress(GcpError, OSError):
                limits |= {each["metric"]: each["limit"] for each in self._api.call("GET", url).get("quotas", [])}
        return limits

    def reservation(self, id_: str) -> Reservation:
        return reservations.describe(self._api, self._project, self._zone, id_)

    def registry_login(self, image: str) -> tuple[str, str] | None:
        with explained("sign in", self._project):
            return "oauth2accesstoken", self._api.token()

    def nodes(self) -> list[Node]:
        with explained("list the nodes", self._project):
            return [
                Node(
                    id=each["name"],
                    tags=each["labels"],
                    running=each["status"] in ALIVE,
                    private_address=private_address(each),
                    public_address=public_address(each),
                    launched=started_at(each),
                    machine=each.get("machineType", "").rpartition("/")[2],
                    is_spot=each.get("scheduling", {}).get("provisioningModel") == "SPOT",
                )
                for each in self._instances.of_cluster(self._cluster)
            ]

    def tag(self, nodes: Sequence[Node], tags: Mapping[str, str]) -> None:
        self._relabel(nodes, tags, remove=())

    def untag(self, nodes: Sequence[Node], keys: Collection[str]) -> None:
        self._relabel(nodes, {}, remove=keys)

    def _relabel(self, nodes: Sequence[Node], tags: Mapping[str, str], remove: Collection[str]) -> None:
        def label(node: Node) -> None:
            with explained(f"label {node.id}", self._project):
                self._instances.add_labels(node.id, tags, remove)

        for_each(label, nodes)

    def terminate(self, nodes: Sequence[Node]) -> None:
        def delete(node: Node) -> None:
            with explained(f"delete {node.id}", self._project):
                try:
                    self._instances.start_delete(node.id)
                except GcpError as error:
                    if not error.passes:  # If it does, the node stays listed and the sweep asks again.
                        raise

        for_each(delete, nodes)
