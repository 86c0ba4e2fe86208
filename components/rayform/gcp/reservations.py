"""Compute Engine's reservations, and those that will begin later."""

from collections.abc import Iterator
from datetime import datetime

from rayform.core.errors import LaunchError
from rayform.core.reservations import Reservation
from rayform.gcp.errors import explained
from rayform.node.clouds.gcp_api import Api, GcpError, Json


def describe(api: Api, project: str, zone: str, given: str) -> Reservation:
    """`given` is a name, or projects/P/reservations/NAME for one that another project shares."""
    parts = given.split("/")
    owner = parts[1] if parts[0] == "projects" and len(parts) > 3 else project
    name = parts[parts.index("reservations") + 1] if "reservations" in parts[:-1] else parts[0]
    with explained(f"find the reservation {name}", owner):
        try:
            found = [_current(given, each) for each in _all(api, owner, "reservations") if each["name"] == name]
            found = found or [
                _future(given, each)
                for each in _all(api, owner, "futureReservations")
                if name in (each.get("reservationName"), each["name"])
            ]
        except GcpError as error:
            if error.status != 403 or error.passes:
                raise
            return Reservation(id=given)
    for each in found:
        if each.zone == zone:
            return each
    fix = f"it is in {found[0].zone}, so set gcp.zone to that" if found else "check its name"
    raise LaunchError(f"the project {owner} has no reservation {name} in {zone}; {fix}")


def _all(api: Api, project: str, kind: str) -> Iterator[Json]:
    url, token = f"https://compute.googleapis.com/compute/v1/projects/{project}/aggregated/{kind}", None
    while True:
        page = api.call("GET", url, pageToken=token)
        yield from (each for scope in page.get("items", {}).values() for each in scope.get(kind, []))
        if not (token := page.get("nextPageToken")):
            return


def _current(id_: str, found: Json) -> Reservation:
    return Reservation(
        id=id_,
        zone=found["zone"].rpartition("/")[2],
        machine=found.get("specificReservation", {}).get("instanceProperties", {}).get("machineType", ""),
        is_prepaid=_binds(found),
        is_active=found.get("status") in ("READY", "UPDATING"),
        starts=_time(found.get("creationTimestamp")),
        ends=_time(found.get("deleteAtTime")),
    )


def _future(id_: str, found: Json) -> Reservation:
    return Reservation(
        id=id_,
        zone=found["zone"].rpartition("/")[2],
        machine=found.get("specificSkuProperties", {}).get("instanceProperties", {}).get("machineType", ""),
        is_prepaid=_binds(found),
        is_active=False,
        starts=_time(found["timeWindow"].get("startTime")),
        ends=_time(found["timeWindow"].get("endTime")),
    )


def _binds(found: Json) -> bool:
    """Dense blocks of GPUs, and reservations of TPUs, take only machines that are bound to them."""
    return found.get("deploymentType") == "DENSE" or "aggregateReservation" in found


def _time(text: str | None) -> float | None:
    return datetime.fromisoformat(text).timestamp() if text else None
