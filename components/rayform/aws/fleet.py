"""A cluster's EC2 instances."""

import base64
import contextlib
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from rayform.aws import prices, quotas, reservations
from rayform.aws.account import Account, explained
from rayform.aws.credentials import AwsProviderSettings
from rayform.aws.known_errors import KNOWN_ERRORS
from rayform.aws.tools import tools
from rayform.core.plan import RayConfig
from rayform.core.reservations import Reservation
from rayform.launch.fleet import Node
from rayform.launch.request import ClusterRef, Secrets
from rayform.launch.ssh import SshFleet
from rayform.node.agent import boot_script
from rayform.node.buckets import Bucket
from rayform.node.clouds.ec2_retries import NOT_TAGGABLE_YET, retry_on
from rayform.node.clouds.s3_bucket import S3Bucket
from rayform.node.prices import Billables, Prices

_NOT_GONE = ["pending", "running", "shutting-down", "stopping", "stopped"]
_BATCH = 1000
_RENEW_SECONDS = 5 * 60


class Ec2Fleet(SshFleet):
    known_errors = KNOWN_ERRORS

    def __init__(self, ref: ClusterRef, secrets: Secrets) -> None:
        super().__init__(ref.config["auth"])
        self._ref = ref
        self._provider_settings = secrets.credentials
        self._connect()

    def _connect(self) -> None:
        self._account = Account(self._ref.cluster, self._ref.place, self._provider_settings)
        self._ec2 = self._account.client("ec2")
        retry_on(self._ec2, "CreateTags", NOT_TAGGABLE_YET)
        self._connected = time.monotonic()

    def _renew(self) -> None:
        if time.monotonic() - self._connected > _RENEW_SECONDS:
            self._connect()

    def ray_environment(self) -> dict[str, str]:
        self._renew()
        return dict(self._account.environment)

    def tools(self) -> Mapping[str, str]:
        return tools(through_ssm="ssh_proxy_command" in self._auth)

    def identity_variables(self) -> dict[str, str]:
        profile = (
            self._account.environment.get("AWS_PROFILE")
            or AwsProviderSettings.model_validate(self._provider_settings).profile
        )
        return {"AWS_PROFILE": profile} if profile else {}

    @contextlib.contextmanager
    def bucket(self, url: str) -> Iterator[Bucket]:
        self._renew()
        with explained(f"use {url}"):
            yield S3Bucket(url, self._account.client("s3"))

    def ends_itself(self, node_config: RayConfig) -> bool:
        return bool(boot_script.for_ec2(node_config))

    def prices(self, billables: Billables) -> Prices:
        return prices.prices(billables, lambda service, region: self._account.client(service, region, patient=False))

    def quotas(self, names: Collection[str]) -> dict[str, float]:
        limits, client = {}, self._account.client("service-quotas", patient=False)
        for code in names:
            with contextlib.suppress(BotoCoreError, ClientError):
                limits[code] = quotas.limit(client, code)
        return limits

    def reservation(self, id_: str) -> Reservation:
        return reservations.describe(self._ec2, id_)

    def registry_login(self, image: str) -> tuple[str, str] | None:
        try:
            ecr = self._account.client("ecr", region=image.split(".")[3], patient=False)
            token = ecr.get_authorization_token()["authorizationData"][0]["authorizationToken"]
        except (BotoCoreError, ClientError):
            return None
        return "AWS", base64.b64decode(token).decode().removeprefix("AWS:")

    def nodes(self) -> list[Node]:
        self._renew()
        filters: Any = [
            {"Name": "tag:ray-cluster-name", "Values": [self._ref.cluster]},
            {"Name": "instance-state-name", "Values": _NOT_GONE},
        ]
        pages = self._ec2.get_paginator("describe_instances").paginate(
            Filters=filters, PaginationConfig={"PageSize": _BATCH}
        )
        with explained("list the nodes"):
            instances = list(pages.search("Reservations[].Instances[]"))
        return [
            Node(
                id=each["InstanceId"],
                tags={tag["Key"]: tag["Value"] for tag in each["Tags"]},
                running=each["State"]["Name"] in ("pending", "running"),
                private_address=each.get("PrivateIpAddress"),
                public_address=each.get("PublicIpAddress"),
                launched=each["LaunchTime"].timestamp(),
                machine=each["InstanceType"],
                zone=each["Placement"]["AvailabilityZone"],
                is_spot=each.get("InstanceLifecycle") == "spot",
            )
            for each in instances
        ]

    def tag(self, nodes: Sequence[Node], tags: Mapping[str, str]) -> None:
        listed: Any = [{"Key": key, "Value": value} for key, value in tags.items()]
        for start in range(0, len(nodes), _BATCH):
            with explained("tag the nodes"):
                self._ec2.create_tags(Resources=[node.id for node in nodes[start : start + _BATCH]], Tags=listed)

    def untag(self, nodes: Sequence[Node], keys: Collection[str]) -> None:
        listed: Any = [{"Key": key} for key in keys]
        for start in range(0, len(nodes), _BATCH):
            with explained("remove tags from the nodes"):
                self._ec2.delete_tags(Resources=[node.id for node in nodes[start : start + _BATCH]], Tags=listed)

    def terminate(self, nodes: Sequence[Node]) -> None:
        ids = [node.id for node in nodes]
        for start in range(0, len(ids), _BATCH):
            with explained("terminate the nodes"):
                try:
                    self._ec2.terminate_instances(InstanceIds=ids[start : start + _BATCH])
                except ClientError as error:
                    # A node too new for this call to know. The caller lists again.
                    if error.response["Error"]["Code"] != "InvalidInstanceID.NotFound":
                        raise
