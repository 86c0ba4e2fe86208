"""A cluster's EC2 instances."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from rayform.aws.advice import ADVICE
from rayform.aws.credentials import Credentials
from rayform.aws.tools import tools
from rayform.launch.errors import LaunchError
from rayform.launch.fleet import Node
from rayform.launch.request import Request, Secrets
from rayform.launch.ssh import SshFleet

_NOT_GONE = ["pending", "running", "shutting-down", "stopping", "stopped"]
_BATCH = 1000
_RENEW_SECONDS = 5 * 60
_RETRIES = Config(retries={"mode": "standard", "total_max_attempts": 10})


class Ec2Fleet(SshFleet):
    advice = ADVICE

    def __init__(self, request: Request, secrets: Secrets) -> None:
        super().__init__(request.config["auth"])
        self._request = request
        self._credentials = Credentials(request.place["region"], secrets.credentials)
        self._connect()

    def _connect(self) -> None:
        with _explained("sign in"):
            self._environment = self._credentials.environment()
            self._session = self._credentials.session(self._environment)
            account = self._session.client("sts", config=_RETRIES).get_caller_identity()["Account"]
        # In another account a sweep would find nothing, and report success.
        if account != self._request.place["account"]:
            raise LaunchError(
                f"{self._request.cluster} is in AWS account {self._request.place['account']}, but the credentials"
                f" here are for {account}. Nothing was changed. Use the stack's credentials and try again."
            )
        self._ec2 = self._session.client("ec2", config=_RETRIES)
        self._connected = time.monotonic()

    def _renew(self) -> None:
        if time.monotonic() - self._connected > _RENEW_SECONDS:
            self._connect()

    def client(self, service: Any) -> Any:
        return self._session.client(service, config=_RETRIES)

    def ray_environment(self) -> dict[str, str]:
        self._renew()
        return dict(self._environment)

    def tools(self) -> Mapping[str, str]:
        return tools(through_ssm="ssh_proxy_command" in self._auth)

    def run_at_boot(self, node_config: Mapping[str, Any], script: str) -> dict[str, Any] | None:
        return None if "UserData" in node_config else {"UserData": script}

    def nodes(self) -> list[Node]:
        self._renew()
        filters: Any = [
            {"Name": "tag:ray-cluster-name", "Values": [self._request.cluster]},
            {"Name": "instance-state-name", "Values": _NOT_GONE},
        ]
        pages = self._ec2.get_paginator("describe_instances").paginate(
            Filters=filters, PaginationConfig={"PageSize": _BATCH}
        )
        with _explained("list the nodes"):
            instances = list(pages.search("Reservations[].Instances[]"))
        return [
            Node(
                id=each["InstanceId"],
                tags={tag["Key"]: tag["Value"] for tag in each["Tags"]},
                running=each["State"]["Name"] in ("pending", "running"),
                private_address=each.get("PrivateIpAddress"),
                public_address=each.get("PublicIpAddress"),
            )
            for each in instances
        ]

    def tag(self, nodes: Sequence[Node], tags: Mapping[str, str]) -> None:
        listed: Any = [{"Key": key, "Value": value} for key, value in tags.items()]
        for start in range(0, len(nodes), _BATCH):
            with _explained("tag the nodes"):
                self._ec2.create_tags(Resources=[node.id for node in nodes[start : start + _BATCH]], Tags=listed)

    def terminate(self, nodes: Sequence[Node]) -> None:
        ids = [node.id for node in nodes]
        for start in range(0, len(ids), _BATCH):
            with _explained("terminate the nodes"):
                try:
                    self._ec2.terminate_instances(InstanceIds=ids[start : start + _BATCH])
                except ClientError as error:
                    # A node too new for this call to know. The caller lists again.
                    if error.response["Error"]["Code"] != "InvalidInstanceID.NotFound":
                        raise


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise LaunchError(f"could not {action} on AWS: {error}") from None


open_fleet = Ec2Fleet
