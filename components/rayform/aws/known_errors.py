"""What EC2's refusals mean."""

from rayform.launch.fleet import DELETED_BY_HAND, KnownError
from rayform.node.clouds.ec2_retries import NEW_PROFILE, OVERLOADED

KNOWN_ERRORS = (
    KnownError(
        NEW_PROFILE,
        "The instance profile has not reached EC2 yet. If it was deleted outside Pulumi, run `pulumi up --refresh`.",
        passes=True,
    ),
    KnownError(
        r"Invalid(LaunchTemplate\w+|KeyPair|Group|SecurityGroupID|Subnet(ID|Id))\.\w*NotFound|InvalidPlacementGroup\.Unknown"
        r"|Not all subnet IDs found|Not all security group IDs",
        DELETED_BY_HAND,
        # EC2 can take some seconds to learn of a new one.
        lasting_after=20,
    ),
    KnownError(
        OVERLOADED,
        "EC2 is throttling requests or failing for now.",
        passes=True,
    ),
    KnownError(
        r"\(AccessDenied\w*\) when calling the StartSession",
        "Your credentials may not open SSM sessions. Allow ssm:StartSession, or set aws.ssh_from to use plain SSH.",
        ends_ray_up=True,
    ),
    KnownError(
        "TargetNotConnected",
        "The node's SSM agent has not signed in. It needs a way out to SSM, and an instance profile of your own needs"
        " the rights of AmazonSSMManagedInstanceCore. Or set aws.ssh_from to use plain SSH.",
    ),
    KnownError(
        "VcpuLimitExceeded|InstanceLimitExceeded|MaxSpotInstanceCountExceeded|VolumeLimitExceeded",
        "The account's quota is used up. Raise it in Service Quotas (Amazon EC2), or lower min.",
        lasting_after=0,
    ),
    KnownError(
        "UnauthorizedOperation|AccessDenied|AuthFailure|OptInRequired",
        "The action is denied. Allow it in the permissions boundary, the service control policy or your own profile.",
        # A new policy takes some seconds to apply.
        lasting_after=45,
    ),
    KnownError(
        r"InvalidCapacityReservation\w*|CapacityReservation\w*(NotActive|Expired)",
        "The reservation has no machines now. `rayform status` says when it starts and ends.",
    ),
    KnownError("SpotMaxPriceTooLow", "Raise or remove spot.max_price, or set spot.fallback.", lasting_after=0),
    KnownError(
        "Insufficient\\w*Capacity|ReservationCapacityExceeded|capacity-not-available",
        "EC2 has none of this machine free. List more machines or zones, set spot.fallback, or try later.",
    ),
)
