"""EC2's quotas on vCPUs."""

import re
from typing import Any

from rayform.aws.catalog import catalog
from rayform.core.machines import Choice

# By the letters that a machine's name starts with: the quota's name, and its codes on demand and for spot.
_QUOTAS = {
    "g|gr|vt": ("G and VT", "L-DB2E81BA", "L-3819A6DF"),
    "p": ("P", "L-417A185B", "L-7212CCBC"),
    "[acdhimrtz]|im|is": ("Standard (A, C, D, H, I, M, R, T, Z)", "L-1216C47A", "L-34B43A08"),
}
NAMES = {
    code: name
    for kind, on_demand, spot in _QUOTAS.values()
    for code, name in [(on_demand, f"Running On-Demand {kind} instances"), (spot, f"All {kind} Spot Instance Requests")]
}
"""As the Service Quotas console shows them."""


def counted_by(machine_type: str, is_spot: bool) -> dict[str, int]:
    """One machine's vCPUs, by the code of the quota that counts them."""
    family = re.split(r"[\d-]", machine_type)[0]
    codes = next((codes for pattern, (_, *codes) in _QUOTAS.items() if re.fullmatch(pattern, family)), None)
    machine = catalog().get(machine_type)
    return {codes[is_spot]: machine.cpus} if codes and machine else {}


def quotas_used(choice: Choice) -> dict[str, int]:
    return counted_by(choice.machine, bool(choice.spot))


def limit(client: Any, code: str) -> float:
    """Asks Service Quotas, whose client this is."""
    return float(client.get_service_quota(ServiceCode="ec2", QuotaCode=code)["Quota"]["Value"])
