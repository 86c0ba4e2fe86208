"""EC2's Capacity Reservations and Capacity Blocks."""

from typing import Any

from botocore.exceptions import ClientError

from rayform.aws.account import explained
from rayform.core.reservations import Reservation

_BLOCKS_END_EARLY_BY = 30 * 60


def describe(ec2: Any, id_: str) -> Reservation:
    with explained(f"find the reservation {id_} in {ec2.meta.region_name}"):
        try:
            (found,) = ec2.describe_capacity_reservations(CapacityReservationIds=[id_])["CapacityReservations"]
        except ClientError as error:
            if error.response["Error"]["Code"] != "UnauthorizedOperation":
                raise
            return Reservation(id=id_)
    is_block = found.get("ReservationType") == "capacity-block"
    return Reservation(
        id=id_,
        zone=found["AvailabilityZone"],
        machine=found["InstanceType"],
        is_prepaid=is_block,
        is_active=found["State"] == "active",
        starts=found["StartDate"].timestamp() if "StartDate" in found else None,
        ends=found["EndDate"].timestamp() if "EndDate" in found else None,
        nodes_end_early_by=_BLOCKS_END_EARLY_BY * is_block,
        placement_group=found.get("PlacementGroupArn", "").partition("/")[2] or None,
    )
