"""What moto lacks of EFA, Capacity Blocks and EFS, after the EC2 and EFS user guides."""

import gzip
import json
import re
from functools import cache
from importlib.resources import files

from werkzeug import Response


@cache
def _network_of(machine):
    described = json.loads(gzip.decompress((files("moto.ec2") / "resources/instance_types.json.gz").read_bytes()))
    return described[machine]["NetworkInfo"]


def interfaces_of(parameters):
    found = {}
    for key, value in parameters.items():
        if named := re.fullmatch(r"NetworkInterface\.(\d+)\.(.+)", key):
            found.setdefault(named[1], {})[named[2]] = value
    return list(found.values())


def efas_of(parameters):
    return sum(each.get("InterfaceType", "").startswith("efa") for each in interfaces_of(parameters))


def launch_refusal(parameters, reservations, zone_of):
    """The code and the message with which EC2 would refuse this RunInstances."""
    if parameters.get("Action") != "RunInstances":
        return None
    interfaces, market = interfaces_of(parameters), parameters.get("InstanceMarketOptions.MarketType")
    if interfaces:
        network = _network_of(parameters["InstanceType"])
        places = [(int(each.get("NetworkCardIndex", 0)), int(each["DeviceIndex"])) for each in interfaces]
        faults = {
            "Network interfaces and an instance-level subnet or security groups may not be specified": "SubnetId"
            in parameters
            or "SecurityGroupId.1" in parameters,
            "EFA interface count exceeds the limit": efas_of(parameters)
            > network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0),
            "Invalid network card index": max(places)[0] >= network["MaximumNetworkCards"],
            "Each interface needs a place of its own": len(set(places)) < len(places),
            "The primary interface cannot be efa-only": (0, 0) not in places
            or interfaces[places.index((0, 0))].get("InterfaceType") == "efa-only",
        }
        if fault := next((text for text, applies in faults.items() if applies), None):
            return "InvalidParameterCombination", fault
    id_ = parameters.get("CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId")
    if id_ and id_ not in reservations:
        return "InvalidCapacityReservationId.NotFound", id_
    reserved = reservations.get(id_, {})
    if (market == "capacity-block") != (reserved.get("reservationType") == "capacity-block"):
        return "InvalidParameterValue", "The market type (purchasing) option is not valid."
    if market == "capacity-block" and "Placement.GroupName" in parameters:
        return "InvalidParameterCombination", "Capacity Blocks do not support placement groups"
    if reserved and zone_of(as_moto_takes_it(parameters)["SubnetId"]) != reserved["availabilityZone"]:
        return "InvalidParameterCombination", "Capacity Reservation's attribute does not match for: AvailabilityZone"
    return None


def as_moto_takes_it(parameters):
    """moto makes plain interfaces of EFAs, and spot machines of a block."""
    plain = {key: value for key, value in parameters.items() if not key.startswith("NetworkInterface.")}
    if plain.get("InstanceMarketOptions.MarketType") == "capacity-block":
        del plain["InstanceMarketOptions.MarketType"]
    for interface in interfaces_of(parameters)[:1]:
        plain |= {key: value for key, value in interface.items() if key.startswith(("SubnetId", "SecurityGroupId"))}
    return plain


def describe_reservation(id_, reservation):
    fields = "".join(f"<{key}>{value}</{key}>" for key, value in {"capacityReservationId": id_, **reservation}.items())
    body = f"<Response><capacityReservationSet><item>{fields}</item></capacityReservationSet></Response>"
    return Response(body, content_type="text/xml")


def efa_files(count):
    """What the Deep Learning AMI shows of so many interfaces."""
    listing = "".join(f"provider: efa\n    domain: rdmap{index}s0-rdm\n" for index in range(count))
    return {
        "opt/amazon/efa/bin/fi_info": f"#!/bin/sh\nprintf '{listing}'\n"
        if count
        else "#!/bin/sh\necho 'fi_getinfo: -61'; exit 61\n",
        "usr/sbin/ldconfig": '#!/bin/sh\n[ "$1" != -p ] || echo libnccl-net.so\n',
    }


def efs_answers(cloud, id_, node):
    """Only through a mount target in the node's zone, whose security group admits the node's."""
    efs, ec2 = (cloud.client(each, node.ec2_backend.region_name) for each in ("efs", "ec2"))
    own = {group.id for group in node.security_groups}
    (subnet,) = ec2.describe_subnets(SubnetIds=[node.subnet_id])["Subnets"]
    for target in efs.describe_mount_targets(FileSystemId=id_)["MountTargets"]:
        groups = efs.describe_mount_target_security_groups(MountTargetId=target["MountTargetId"])["SecurityGroups"]
        if (target["AvailabilityZoneName"], target["VpcId"]) == (subnet["AvailabilityZone"], subnet["VpcId"]):
            return any(
                pair["GroupId"] in own and (rule["IpProtocol"] == "-1" or rule["FromPort"] <= 2049 <= rule["ToPort"])
                for group in ec2.describe_security_groups(GroupIds=groups)["SecurityGroups"]
                for rule in group["IpPermissions"]
                for pair in rule["UserIdGroupPairs"]
            )
    return False
