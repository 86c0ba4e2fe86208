"""`rayform doctor` on AWS."""

import re
from collections.abc import Iterator
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from rayform.aws.catalog import catalog
from rayform.aws.config import settings
from rayform.aws.credentials import Credentials
from rayform.aws.tools import tools
from rayform.core.doctor import needs_at_most, of_quota, of_tools, verdict
from rayform.core.machines import Choice
from rayform.launch.request import ProviderSettings
from rayform.spec import ClusterSpec, Finding

# By the letters that a machine's name starts with: on demand, and spot.
_QUOTAS = {
    "g|gr|vt": ("L-DB2E81BA", "L-3819A6DF"),
    "p": ("L-417A185B", "L-7212CCBC"),
    "[acdhimrtz]|im|is": ("L-1216C47A", "L-34B43A08"),
}


def quotas_used(choice: Choice) -> dict[str, int]:
    """One node's vCPUs, by the code of the quota that counts them."""
    family = re.split(r"[\d-]", choice.machine)[0]
    codes = next((codes for pattern, codes in _QUOTAS.items() if re.fullmatch(pattern, family)), None)
    machine = catalog().get(choice.machine)
    return {codes[bool(choice.spot)]: machine.cpus} if codes and machine else {}


def examine(spec: ClusterSpec, provider: ProviderSettings) -> Iterator[Finding]:
    aws = settings(spec)
    yield from of_tools(tools(through_ssm=not aws.ssh_from))
    try:
        credentials = Credentials(aws.region, provider)
        session = credentials.session(credentials.environment())
        yield verdict("ok", "credentials", session.client("sts").get_caller_identity()["Arn"])
    except (BotoCoreError, ClientError) as error:
        yield verdict("error", "credentials", str(error))
        return
    quotas: Any = session.client("service-quotas")
    for code, needed in needs_at_most(spec, quotas_used).items():
        try:
            limit = quotas.get_service_quota(ServiceCode="ec2", QuotaCode=code)["Quota"]["Value"]
        except (BotoCoreError, ClientError) as error:
            yield verdict("warning", f"quota {code}", f"needs {needed} vCPUs; the limit could not be read: {error}")
        else:
            yield of_quota(code, needed, limit)
