"""Judges calls against IAM policies with a real evaluator. moto looks at action names only."""

import functools
import json
import re
import subprocess
import threading
from dataclasses import dataclass, field

from tests.rig.aws_training import as_moto_takes_it
from tests.rig.paths import DOWNLOADS, HERE

ACCOUNT = "123456789012"
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Check:
    """One authorization that AWS makes. A single API call can need many."""

    action: str
    resource: str
    context: dict = field(default_factory=dict)


@functools.cache
def _evaluator():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(["node", HERE / "simulate.mjs"], cwd=DOWNLOADS / "iam", text=True, **pipes)


@functools.cache
def _is_allowed(simulation):
    with _ONE_AT_A_TIME:
        print(simulation, file=_evaluator().stdin, flush=True)
        verdict = _evaluator().stdout.readline().strip()
    assert verdict in ("Allowed", "ImplicitlyDenied", "ExplicitlyDenied"), (verdict, json.loads(simulation)["request"])
    return verdict == "Allowed"


def denied(policy, checks, region="us-west-2"):
    def simulation(check):
        request = {
            "principal": f"arn:aws:iam::{ACCOUNT}:role/node",
            "action": check.action,
            "resource": {"accountId": ACCOUNT, "resource": check.resource},
            "contextVariables": {"aws:RequestedRegion": region} | check.context,
        }
        policies = {"serviceControlPolicies": [], "resourceControlPolicies": []}
        return json.dumps({"identityPolicies": [{"name": "policy", "policy": policy}], **policies, "request": request})

    return [check for check in checks if not _is_allowed(simulation(check))]


def checks_for(call, cloud, region="us-west-2"):
    """The authorizations behind a recorded EC2 call, after AWS's Service Authorization Reference."""
    ec2, given, action = cloud.client("ec2", region), as_moto_takes_it(call.parameters), f"ec2:{call.action}"

    def arn(resource):
        return f"arn:aws:ec2:{region}:{ACCOUNT}:{resource}"

    def listed(prefix):
        return [value for key, value in given.items() if re.fullmatch(rf"{prefix}\.\d+", key)]

    def request_tags(prefix):
        keys = [key for key in given if re.fullmatch(rf"{prefix}Tag\.\d+\.Key", key)]
        tags = {f"aws:RequestTag/{given[key]}": given[key.replace(".Key", ".Value")] for key in keys}
        return tags | {"aws:TagKeys": [given[key] for key in keys]} if keys else {}

    def resource_tags(described):
        return {f"aws:ResourceTag/{tag['Key']}": tag["Value"] for tag in described.get("Tags", [])}

    def on_instance(id_, context):
        (reservation,) = ec2.describe_instances(InstanceIds=[id_])["Reservations"]
        return Check(action, arn(f"instance/{id_}"), resource_tags(reservation["Instances"][0]) | context)

    if call.action in ("DescribeInstances", "DescribeSpotPriceHistory"):
        return [Check(action, "*")]
    if call.action == "TerminateInstances":
        return [on_instance(id_, {}) for id_ in listed("InstanceId")]
    if call.action == "CreateTags":
        return [on_instance(id_, request_tags("")) for id_ in listed("ResourceId")]
    assert call.action == "RunInstances", f"a node made an unexpected call: {call.action}"

    tagged = {
        value: request_tags(key.removesuffix("ResourceType"))
        for key, value in given.items()
        if re.fullmatch(r"TagSpecification\.\d+\.ResourceType", key)
    }
    made = ["instance", "volume", "network-interface"]
    made += ["spot-instances-request"] if "InstanceMarketOptions.MarketType" in given else []
    template_id = given["LaunchTemplate.LaunchTemplateId"]
    (template,) = ec2.describe_launch_templates(LaunchTemplateIds=[template_id])["LaunchTemplates"]
    profile = given["IamInstanceProfile.Arn"].rpartition("/")[2]
    role = cloud.client("iam").get_instance_profile(InstanceProfileName=profile)["InstanceProfile"]["Roles"][0]
    used = [f"subnet/{given['SubnetId']}", f"key-pair/{given['KeyName']}"]
    used += [f"security-group/{group}" for group in listed("SecurityGroupId")]
    used += [f"placement-group/{given['Placement.GroupName']}"] if "Placement.GroupName" in given else []
    used += [f"capacity-reservation/{value}" for key, value in given.items() if key.endswith(".CapacityReservationId")]
    public = {"ec2:Public": str(given["ImageId"] in cloud.public_images).lower()}
    facts = {
        "instance": {
            "ec2:InstanceType": given["InstanceType"],
            "ec2:MetadataHttpTokens": given["MetadataOptions.HttpTokens"],
        }
    }
    snapshots = [value for key, value in given.items() if key.endswith(".Ebs.SnapshotId")]
    return [
        *(Check(action, arn(f"{kind}/new"), tagged.get(kind, {}) | facts.get(kind, {})) for kind in made),
        *(Check(action, f"arn:aws:ec2:{region}::snapshot/{each}") for each in snapshots),
        *(Check(action, arn(resource)) for resource in used),
        Check(action, f"arn:aws:ec2:{region}::image/{given['ImageId']}", public),
        Check(action, arn(f"launch-template/{template_id}"), resource_tags(template)),
        *(
            Check("ec2:CreateTags", arn(f"{kind}/new"), tags | {"ec2:CreateAction": "RunInstances"})
            for kind, tags in tagged.items()
        ),
        Check("iam:PassRole", role["Arn"], {"iam:PassedToService": "ec2.amazonaws.com"}),
    ]
