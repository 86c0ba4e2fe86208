"""EC2's quotas on vCPUs."""

import re
from typing import Any

from rayform.aws.catalog import catalog
from rayform.core.machines import Choice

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


def limit(client: Any, code: str) -> float:
    """Asks Service Quotas, whose client this is."""
    return float(client.get_service_quota(ServiceCode="ec2", QuotaCode=code)["Quota"]["Value"])
