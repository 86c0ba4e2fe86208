"""Opens EFS and FSx file systems to a cluster's nodes, and closes them again. It never deletes one."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from botocore.exceptions import ClientError

from rayform.aws.account import Account, explained
from rayform.core.errors import LaunchError
from rayform.launch.request import ProviderSettings, Stored
from rayform.node.prices import dollars

_NFS_PORTS, _LUSTRE_PORTS = [(2049, 2049)], [(988, 988), (1018, 1023)]
_EFS_GB_MONTH = 0.30
_PATIENCE_SECONDS = 600


class FileSystemRequest(Stored):
    """Saved in Pulumi's state, and replayed at destroy."""

    format: Literal[1] = 1
    place: dict[str, str]
    kind: str
    name: str
    """Its id, or for a new one the token by which it is found again."""
    is_new: bool
    vpc: str
    security_group: str
    subnets: dict[str, str]
    """One for each zone that nodes may be in."""
    tags: dict[str, str] = {}


class FileSystem:
    def __init__(self, request: FileSystemRequest, credentials: ProviderSettings) -> None:
        self._request, self._label = request, f"the file system {request.name}"
        account = Account(self._label, request.place, credentials)
        self._ec2, self._api = account.client("ec2"), account.client(request.kind)

    def attach(self) -> str:
        """Returns the address to mount."""
        with explained(f"open {self._label} to the nodes"):
            return self._attach_efs() if self._request.kind == "efs" else self._attach_lustre()

    def detach(self) -> str:
        """Returns what to tell the user."""
        with explained(f"close {self._label}"):
            if self._request.kind == "fsx":
                with _ignoring("FileSystemNotFound"):
                    self._change_lustre_rules(self._lustre(), "revoke")
                return ""
            with _ignoring("FileSystemNotFound"):
                return self._detach_efs(found) if (found := self._efs()) else ""
        return ""

    def _efs(self) -> dict[str, Any] | None:
        key = "CreationToken" if self._request.is_new else "FileSystemId"
        return next(iter(self._api.describe_file_systems(**{key: self._request.name})["FileSystems"]), None)

    def _attach_efs(self) -> str:
        request = self._request
        tags = [{"Key": key, "Value": value} for key, value in {"Name": request.name, **request.tags}.items()]
        found = self._efs() or self._api.create_file_system(
            CreationToken=request.name, Encrypted=True, ThroughputMode="elastic", Tags=tags
        )
        id_ = found["FileSystemId"]
        if request.is_new:
            self._api.tag_resource(ResourceId=id_, Tags=tags)
        self._wait(lambda: (self._efs() or {}).get("LifeCycleState") == "available")
        targets = self._targets(id_)
        for target in targets:
            self._check_vpc(target["VpcId"])
        self._change_rules("authorize", self._groups_of_others(targets), [request.security_group], _NFS_PORTS)
        for zone in sorted(request.subnets.keys() - {each["AvailabilityZoneName"] for each in targets}):
            if found.get("AvailabilityZoneName", zone) != zone:
                only = found["AvailabilityZoneName"]
                raise LaunchError(f"{id_} can be reached in {only} only; keep the cluster in that zone")
            # The nodes' own group admits the nodes, and nothing else.
            self._api.create_mount_target(
                FileSystemId=id_, SubnetId=request.subnets[zone], SecurityGroups=[request.security_group]
            )
        self._wait(lambda: all(each["LifeCycleState"] == "available" for each in self._targets(id_)))
        suffix = ".cn" * request.place["region"].startswith("cn-")
        return f"{id_}.efs.{request.place['region']}.amazonaws.com{suffix}:/"

    def _detach_efs(self, found: dict[str, Any]) -> str:
        id_, own = found["FileSystemId"], self._request.security_group
        targets = self._targets(id_)
        self._change_rules("revoke", self._groups_of_others(targets), [own], _NFS_PORTS)
        self._remove_targets(each for each in targets if each["groups"] == [own])
        if not self._request.is_new:
            return ""
        # Its size lags by hours, so it does not show whether the file system is empty.
        gb = found["SizeInBytes"]["Value"] / 2**30
        return (
            f"rayform: kept the EFS file system {id_}. When AWS last measured it, it held {gb:,.1f} GB, which costs"
            f" about {dollars(round(gb * _EFS_GB_MONTH, 2))} a month at {dollars(_EFS_GB_MONTH)} for each GB."
            f" `pulumi up` with this spec uses it again. To delete it: aws efs delete-file-system"
            f" --region {self._request.place['region']} --file-system-id {id_}"
        )

    def leave_other_subnets(self) -> None:
        """Removes our mount targets from the subnets that the cluster no longer has, so that those can go."""
        with explained(f"move {self._label}"):
            if self._request.kind == "efs" and (found := self._efs()):
                self._remove_targets(
                    each
                    for each in self._targets(found["FileSystemId"])
                    if each["groups"] == [self._request.security_group]
                    and each["SubnetId"] not in self._request.subnets.values()
                )

    def _remove_targets(self, targets: Iterable[dict[str, Any]]) -> None:
        going = {each["MountTargetId"]: each["FileSystemId"] for each in targets}
        for target in going:
            with _ignoring("MountTargetNotFound"):
                self._api.delete_mount_target(MountTargetId=target)
        self._wait(
            lambda: not any(each["MountTargetId"] in going for id_ in set(going.values()) for each in self._listed(id_))
        )

    def _listed(self, id_: str) -> list[dict[str, Any]]:
        return list(self._api.describe_mount_targets(FileSystemId=id_, MaxItems=100)["MountTargets"])

    def _targets(self, id_: str) -> list[dict[str, Any]]:
        def groups(target: dict[str, Any]) -> Any:
            with _ignoring("IncorrectMountTargetState"):
                return self._api.describe_mount_target_security_groups(MountTargetId=target["MountTargetId"])[
                    "SecurityGroups"
                ]
            return []

        return [each | {"groups": groups(each)} for each in self._listed(id_)]

    def _groups_of_others(self, targets: list[dict[str, Any]]) -> list[str]:
        """One for each target is enough, as their rules add up."""
        return sorted({min(each["groups"]) for each in targets if each["groups"]} - {self._request.security_group})

    def _lustre(self) -> dict[str, Any]:
        return dict(self._api.describe_file_systems(FileSystemIds=[self._request.name])["FileSystems"][0])

    def _attach_lustre(self) -> str:
        found = self._lustre()
        if found["FileSystemType"] != "LUSTRE":
            raise LaunchError(f"{self._label} is not for Lustre; if it speaks NFS, name its address under nfs")
        self._check_vpc(found["VpcId"])
        self._change_lustre_rules(found, "authorize")
        return f"{found['DNSName']}@tcp:/{found['LustreConfiguration']['MountName']}"

    def _change_lustre_rules(self, found: dict[str, Any], verb: str) -> None:
        """Lustre's servers also connect to their clients."""
        interfaces = self._ec2.describe_network_interfaces(NetworkInterfaceIds=found["NetworkInterfaceIds"][:1])
        theirs = sorted(each["GroupId"] for each in interfaces["NetworkInterfaces"][0]["Groups"])[:1]
        self._change_rules(verb, theirs, [self._request.security_group], _LUSTRE_PORTS)
        self._change_rules(verb, [self._request.security_group], theirs, _LUSTRE_PORTS)

    def _change_rules(self, verb: str, groups: list[str], sources: list[str], ports: list[tuple[int, int]]) -> None:
        pairs = [{"GroupId": each, "Description": "rayform"} for each in sources]
        for group in groups:
            for first, last in ports:
                rule = {"IpProtocol": "tcp", "FromPort": first, "ToPort": last, "UserIdGroupPairs": pairs}
                with _ignoring("InvalidPermission.Duplicate", "InvalidPermission.NotFound", "InvalidGroup.NotFound"):
                    getattr(self._ec2, f"{verb}_security_group_ingress")(GroupId=group, IpPermissions=[rule])

    def _check_vpc(self, vpc: str) -> None:
        if vpc != self._request.vpc:
            raise LaunchError(f"{self._label} is in {vpc}; set aws.network.subnets to subnets of that VPC")

    def _wait(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise LaunchError(f"AWS is still changing {self._label}. Try again.")
            time.sleep(2)


@contextlib.contextmanager
def _ignoring(*codes: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if error.response["Error"]["Code"] not in codes:
            raise
