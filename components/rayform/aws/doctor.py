"""`rayform doctor` on AWS."""

from collections.abc import Iterator
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from rayform.aws.config import settings
from rayform.aws.credentials import Credentials
from rayform.aws.quotas import limit, quotas_used
from rayform.aws.tools import tools
from rayform.core.doctor import of_quota, of_tools, verdict
from rayform.core.quotas import needs_at_most
from rayform.launch.request import ProviderSettings
from rayform.spec import ClusterSpec, Finding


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
            allowed = limit(quotas, code)
        except (BotoCoreError, ClientError) as error:
            yield verdict("warning", f"quota {code}", f"needs {needed} vCPUs; the limit could not be read: {error}")
        else:
            yield of_quota(code, needed, allowed)
