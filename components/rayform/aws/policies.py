"""IAM policy documents, as pure functions."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rayform.spec.storage import normal_bucket_path

Statement = dict[str, Any]

# The tags that Ray's autoscaler writes after a launch.
_STATUS_TAGS = ["ray-node-status", "ray-runtime-config", "ray-file-mounts-contents"]


def partition(region: str) -> str:
    prefixes = {"cn-": "aws-cn", "us-gov-": "aws-us-gov", "eusc-": "aws-eusc"}
    return next((name for prefix, name in prefixes.items() if region.startswith(prefix)), "aws")


@dataclass(frozen=True)
class Scope:
    cluster: str
    region: str
    account: str

    def ec2(self, resource: str) -> str:
        return f"arn:{partition(self.region)}:ec2:{self.region}:{self.account}:{resource}"


def document(statements: Iterable[Statement]) -> dict[str, Any]:
    return {"Version": "2012-10-17", "Statement": list(statements)}


def allow(sid: str, actions: Sequence[str], resources: Sequence[str], **conditions: Any) -> Statement:
    statement = {"Sid": sid, "Effect": "Allow", "Action": list(actions), "Resource": list(resources)}
    return statement | ({"Condition": conditions} if conditions else {})


def ec2_trust() -> dict[str, Any]:
    return document([{"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}])


def autoscaler(
    scope: Scope,
    *,
    worker_role_arn: str,
    subnets: Sequence[str],
    security_groups: Sequence[str],
    key_name: str,
    own_amis: Sequence[str],
    spot: bool,
    shutdown: bool = False,
    placement_groups: Sequence[str] = (),
    reservations: Sequence[str] = (),
    machines: Sequence[str] = (),
    snapshots: Sequence[str] = (),
    require_imdsv2: bool = True,
) -> list[Statement]:
    """Lets the head launch, tag and terminate this cluster's workers, and nothing else.

    With no `machines`, it may launch any type.
    """
    arn = f"arn:{partition(scope.region)}"
    run, instances = ["ec2:RunInstances"], [scope.ec2("instance/*")]

    def is_worker(source: str) -> dict[str, str]:
        return {f"aws:{source}/ray-cluster-name": scope.cluster, f"aws:{source}/ray-node-type": "worker"}

    parts = [
        # A subnet or a reservation may be shared by another account.
        *(f"{arn}:ec2:{scope.region}:*:subnet/{subnet}" for subnet in subnets),
        *(scope.ec2(f"security-group/{group}") for group in security_groups),
        scope.ec2(f"key-pair/{key_name}"),
        *(scope.ec2(f"placement-group/{name}") for name in placement_groups),
        *(f"{arn}:ec2:{scope.region}:*:capacity-reservation/{each}" for each in reservations),
        *(f"{arn}:ec2:{scope.region}::image/{ami}" for ami in own_amis),
        *(f"{arn}:ec2:{scope.region}::snapshot/{each}" for each in snapshots),
        *(scope.ec2(f"{kind}/*") for kind in ("volume", "network-interface", "spot-instances-request")),
    ]
    launch: dict[str, Any] = is_worker("RequestTag")
    launch |= {"ec2:InstanceType": sorted(machines)} if machines else {}
    launch |= {"ec2:MetadataHttpTokens": "required"} if require_imdsv2 else {}
    statements = [
        allow("ListNodes", ["ec2:DescribeInstances"], ["*"], StringEquals={"aws:RequestedRegion": scope.region}),
        allow("LaunchWorkers", run, instances, StringEquals=launch),
        allow("LaunchWithOwnParts", run, parts),
        # Not by id: a head keeps launching from the old image until a change to a new one has gone through.
        allow("LaunchPublicImages", run, [f"{arn}:ec2:{scope.region}::image/*"], Bool={"ec2:Public": "true"}),
        allow(
            "LaunchOwnTemplates",
            run,
            [scope.ec2("launch-template/*")],
            StringEquals={"aws:ResourceTag/ray-cluster-name": scope.cluster},
        ),
        allow(
            "TagAtLaunch",
            ["ec2:CreateTags"],
            [*instances, scope.ec2("volume/*")],
            StringEquals={"ec2:CreateAction": "RunInstances"},
        ),
        allow(
            "TagWorkers",
            ["ec2:CreateTags"],
            instances,
            StringEquals=is_worker("ResourceTag"),
            **{"ForAllValues:StringEquals": {"aws:TagKeys": _STATUS_TAGS}},
        ),
        allow("TerminateWorkers", ["ec2:TerminateInstances"], instances, StringEquals=is_worker("ResourceTag")),
        allow(
            "PassWorkerRole",
            ["iam:PassRole"],
            [worker_role_arn],
            StringEquals={"iam:PassedToService": ["ec2.amazonaws.com", "ec2.amazonaws.com.cn"]},
        ),
    ]
    if shutdown:
        is_head = is_worker("ResourceTag") | {"aws:ResourceTag/ray-node-type": "head"}
        statements.append(allow("TerminateItself", ["ec2:TerminateInstances"], instances, StringEquals=is_head))
    if spot:
        in_region = {"aws:RequestedRegion": scope.region}
        statements.append(allow("ReadSpotPrices", ["ec2:DescribeSpotPriceHistory"], ["*"], StringEquals=in_region))
        # An account's first spot launch makes this role. It is account-wide, so no stack can own it.
        statements.append(
            allow(
                "FirstSpotLaunch",
                ["iam:CreateServiceLinkedRole"],
                [f"{arn}:iam::{scope.account}:role/aws-service-role/spot.amazonaws.com/*"],
                StringEquals={"iam:AWSServiceName": "spot.amazonaws.com"},
            )
        )
    return statements


def nothing() -> Statement:
    """A policy cannot be empty, and every role may make this call anyway."""
    return allow("Nothing", ["sts:GetCallerIdentity"], ["*"])


def session_manager() -> Statement:
    """The least that the SSM agent needs. AWS's managed policy could also read every parameter."""
    channels = [f"ssmmessages:{verb}{kind}Channel" for verb in ("Create", "Open") for kind in ("Control", "Data")]
    return allow("SessionManager", ["ssm:UpdateInstanceInformation", *channels], ["*"])


def buckets(region: str, read: Sequence[str], write: Sequence[str]) -> list[Statement]:
    """Lets a node read under each path, and write under those in `write`, in the way that pyarrow does."""
    if not read and not write:
        return []
    s3 = f"arn:{partition(region)}:s3:::"
    writable = sorted({_literal(normal_bucket_path(path)) for path in write})
    readable = sorted({*writable, *(_literal(normal_bucket_path(path)) for path in read)})

    def objects(paths: Sequence[str]) -> list[str]:
        # pyarrow first asks whether the path itself is an object.
        return [s3 + each for path in paths for each in ([path, f"{path}/*"] if "/" in path else [f"{path}/*"])]

    # pyarrow asks whether the bucket exists, with a call that has no prefix to put a condition on.
    listed = sorted({s3 + path.partition("/")[0] for path in readable})
    statements = [
        allow("ListBuckets", ["s3:GetBucketLocation", "s3:ListBucket"], listed),
        allow("ReadObjects", ["s3:GetObject", "s3:GetObjectVersion"], objects(readable)),
    ]
    if writable:
        actions = ["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts"]
        statements.append(allow("WriteObjects", actions, objects(writable)))
    # To make the folder a/b, pyarrow also writes an empty object named a/.
    parents = {
        "/".join(parts[:depth]) for parts in (each.split("/") for each in writable) for depth in range(2, len(parts))
    }
    if parents:
        statements.append(
            allow("MarkParentFolders", ["s3:GetObject", "s3:PutObject"], [f"{s3}{each}/" for each in sorted(parents)])
        )
    return statements


def ecr_repository(image: str) -> str | None:
    """The ARN of the private ECR repository that holds the image, if one does."""
    found = re.match(r"(\d{12})\.dkr\.ecr(?:-fips)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?/([^:@]+)", image)
    return f"arn:{partition(found[2])}:ecr:{found[2]}:{found[1]}:repository/{found[3]}" if found else None


def image_pulls(images: Sequence[str]) -> list[Statement]:
    repositories = sorted(set(filter(None, map(ecr_repository, images))))
    if not repositories:
        return []
    pull = ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"]
    return [allow("RegistryLogin", ["ecr:GetAuthorizationToken"], ["*"]), allow("PullImages", pull, repositories)]


def _literal(text: str) -> str:
    """Escapes IAM's wildcards and variables."""
    return re.sub(r"[*?$]", r"${\g<0>}", text)
