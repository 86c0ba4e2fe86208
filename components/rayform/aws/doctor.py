"""`rayform doctor` on AWS."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from rayform.aws.config import settings
from rayform.aws.credentials import Credentials
from rayform.aws.quotas import NAMES, counted_by, limit, quotas_used
from rayform.aws.tools import tools
from rayform.core.doctor import Quota, of_quota, of_tools, verdict
from rayform.core.quotas import needs_at_most
from rayform.launch.request import ProviderSettings
from rayform.spec import ClusterSpec, Finding


def examine(spec: ClusterSpec, cluster: str, provider: ProviderSettings) -> Iterator[Finding]:
    aws = settings(spec)
    yield from of_tools(tools(through_ssm=not aws.ssh_from))
    try:
        credentials = Credentials(aws.region, provider)
        session = credentials.session(credentials.environment())
        yield verdict("ok", "credentials", session.client("sts").get_caller_identity()["Arn"])
        in_use = used_by_others(session.client("ec2"), cluster)
    except (BotoCoreError, ClientError) as error:
        yield verdict("error", "credentials", str(error))
        return
    quotas: Any = session.client("service-quotas")
    for code, needed in needs_at_most(spec, quotas_used).items():
        name = f"{NAMES[code]} ({code})"
        try:
            allowed = limit(quotas, code)
        except (BotoCoreError, ClientError) as error:
            yield verdict("warning", f"quota for {name}", f"needs {needed} vCPUs; the limit could not be read: {error}")
        else:
            yield of_quota(name, needed, Quota(allowed, in_use[code]), "vCPUs")


def used_by_others(ec2: Any, cluster: str) -> Counter[str]:
    """The vCPUs of the region's running machines, but for the cluster's own, by the quota that counts them."""
    running = [{"Name": "instance-state-name", "Values": ["pending", "running"]}]
    used = Counter[str]()
    for each in ec2.get_paginator("describe_instances").paginate(Filters=running).search("Reservations[].Instances[]"):
        if {"Key": "ray-cluster-name", "Value": cluster} not in each.get("Tags", []):
            used.update(counted_by(each["InstanceType"], each.get("InstanceLifecycle") == "spot"))
    return used
