"""When EC2's instances ran, and what spot machines cost now."""

from __future__ import annotations

import re
from collections.abc import Collection
from datetime import datetime, timezone
from typing import Any

from ..ledger import Billed

_MOMENT = re.compile(r"\((\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) (GMT|UTC)\)")


def billed(ec2: Any, cluster: str) -> list[Billed]:
    """One that has ended at a time which EC2 does not give, as after a spot notice, is left out."""
    pages = ec2.get_paginator("describe_instances").paginate(
        Filters=[{"Name": "tag:ray-cluster-name", "Values": [cluster]}], PaginationConfig={"PageSize": 1000}
    )
    found = []
    for each in pages.search("Reservations[].Instances[]"):
        is_running = each["State"]["Name"] in ("pending", "running")
        ended = None if is_running else _MOMENT.search(each.get("StateTransitionReason", ""))
        if is_running or ended:
            node_type = {tag["Key"]: tag["Value"] for tag in each["Tags"]}.get("ray-user-node-type", "unknown")
            end = ended and datetime.fromisoformat(f"{ended[1]}+00:00").timestamp()
            zone, start = each["Placement"]["AvailabilityZone"], each["LaunchTime"].timestamp()
            found.append(Billed(each["InstanceId"], node_type, zone, start, end))
    return found


def spot_prices(ec2: Any, machines: Collection[str]) -> dict[str, dict[str, float]]:
    """By machine type and then by zone. Asked from now on, the history has just the prices that hold now."""
    pages = ec2.get_paginator("describe_spot_price_history").paginate(
        InstanceTypes=sorted(machines),
        ProductDescriptions=["Linux/UNIX"],
        StartTime=datetime.now(timezone.utc),  # noqa: UP017 - a head may have Python 3.10
    )
    found: dict[str, dict[str, float]] = {}
    for each in sorted(pages.search("SpotPriceHistory[]"), key=lambda each: each["Timestamp"]):
        found.setdefault(each["InstanceType"], {})[each["AvailabilityZone"]] = float(each["SpotPrice"])
    return found
