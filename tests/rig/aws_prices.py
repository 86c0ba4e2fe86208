"""AWS's Pricing API and spot price history, after their references. moto has no price that means anything."""

import itertools
import json
from datetime import UTC, datetime

from werkzeug import Response

from rayform.aws.catalog import catalog

GP3, NAT = 0.0928, 0.05
_PAGE = 3


def on_demand(machine):
    known = catalog()[machine]
    return round(known.cpus * 0.048 + known.gpus * 0.4, 4)


def spot(machine, zone):
    """Each zone costs more than the one before it."""
    return round(on_demand(machine) * (0.3 + 0.05 * "abcd".index(zone[-1])), 5)


def _row(family, price, **attributes):
    terms = {"OnDemand": {"SKU.A": {"priceDimensions": {"SKU.A.B": {"pricePerUnit": {"USD": f"{price:.10f}"}}}}}}
    return {"product": {"productFamily": family, "attributes": attributes}, "terms": terms}


def _rows(machine):
    """A type has a row for each of its many variants, and only the first of each list is what a node pays."""
    variants = {
        "operatingSystem": ["Linux", "Windows", "RHEL"],
        "tenancy": ["Shared", "Dedicated"],
        "preInstalledSw": ["NA", "SQL Web"],
        "capacitystatus": ["Used", "UnusedCapacityReservation"],
        "marketoption": ["OnDemand", "CapacityBlock"],
    }
    for rank, values in enumerate(itertools.product(*variants.values()) if machine in catalog() else ()):
        attributes = dict(zip(variants, values, strict=True))
        yield _row("Compute Instance", on_demand(machine) + rank, instanceType=machine, **attributes)
    yield from (_row("Storage", price, volumeApiName=kind) for kind, price in [("gp3", GP3), ("gp2", 0.116)])
    for usage, price in [("NatGateway-Bytes", 0.06), ("NatGateway-Hours", NAT), ("RegionalNatGateway-Hours", 0.07)]:
        yield _row("NAT Gateway", price, usagetype=f"USW2-{usage}")


def get_products(parameters):
    wanted = {each["Field"]: each["Value"] for each in parameters["Filters"]}
    assert wanted.pop("regionCode")
    found = [
        json.dumps(row)
        for row in _rows(wanted.get("instanceType"))
        if wanted.items() <= (row["product"]["attributes"] | {"productFamily": row["product"]["productFamily"]}).items()
    ]
    start = int(parameters.get("NextToken", 0))
    more = {"NextToken": str(start + _PAGE)} if len(found) > start + _PAGE else {}
    return Response(json.dumps({"PriceList": found[start : start + _PAGE], **more}))


def spot_price_history(parameters, region):
    assert parameters["ProductDescription.1"] == "Linux/UNIX"
    items = "".join(
        f"<item><instanceType>{machine}</instanceType><availabilityZone>{region}{letter}</availabilityZone>"
        f"<spotPrice>{spot(machine, letter)}</spotPrice><timestamp>{datetime.now(UTC).isoformat()}</timestamp></item>"
        for key, machine in parameters.items()
        if key.startswith("InstanceType.") and machine in catalog()
        for letter in "abc"
    )
    return Response(f"<Response><spotPriceHistorySet>{items}</spotPriceHistorySet></Response>", content_type="text/xml")
