"""What Compute Engine's refusals mean."""

from rayform.launch.fleet import DELETED_BY_HAND, KnownError

KNOWN_ERRORS = (
    KnownError(
        r"rateLimitExceeded|RATE_LIMIT_EXCEEDED|HttpError (429|50\d)",
        "Compute Engine is throttling requests or failing for now.",
        passes=True,
    ),
    KnownError(
        "EXTERNAL_RESOURCE_NOT_FOUND",
        "The service account has not reached Compute Engine yet. If it was deleted outside Pulumi, run"
        " `pulumi up --refresh`.",
        passes=True,
    ),
    KnownError(
        r"/(subnetworks|networks|resourcePolicies)/.*(was not found|cannot be found)", DELETED_BY_HAND, lasting_after=0
    ),
    KnownError(
        r"QUOTA_EXCEEDED|Quota '\w+' exceeded",
        "The project's quota is used up. Raise it under IAM & Admin, Quotas, or lower min.",
        lasting_after=0,
    ),
    KnownError(
        "Required '[\\w.]+' permission|SERVICE_ACCOUNT_ACCESS_DENIED|[Cc]onstraint",
        "The action is denied. Grant it with gcp.identity.head_roles, or check the organization's policies.",
        # Google says that a new grant can take seven minutes to apply.
        lasting_after=7 * 60,
    ),
    KnownError(
        "RESOURCE_POOL_EXHAUSTED|does not have enough resources",
        "The zone has none of this machine free. List more machines, set spot.fallback, or try another zone.",
    ),
    KnownError(
        "Invalid value for field|should be one of|not compatible",
        "Compute Engine refuses the group's settings. Check its machine, gpu, local_ssds and node_config.",
        lasting_after=0,
    ),
)
