"""Retries for the EC2 errors that pass by themselves and that boto3 does not retry."""

import random
import re
from typing import Any

NOT_TAGGABLE_YET = "InvalidInstanceID.NotFound"
"""EC2 can list an instance before it can tag it."""
NEW_PROFILE = "Invalid IAM Instance Profile|has no associated IAM Roles"
"""The two ways in which EC2 refuses an instance profile that has only just been made."""
OVERLOADED = r"RequestLimitExceeded|Throttling|InternalError|\((Service)?Unavailable\)"

_ATTEMPTS = 12
_LONGEST_PAUSE = 10


def retry_on(client: Any, operation: str, pattern: str) -> None:
    """Makes the client repeat the operation, for about a minute, while its error matches the pattern."""

    def pause(response: Any, attempts: int, **_: Any) -> float | None:
        error = response[1].get("Error") if response else None
        if error and attempts < _ATTEMPTS and re.search(pattern, f"({error.get('Code')}): {error.get('Message')}"):
            return float(min(2**attempts / 4, _LONGEST_PAUSE) * random.uniform(0.5, 1))
        return None

    client.meta.events.register(f"needs-retry.ec2.{operation}", pause, unique_id=f"rayform-{operation}")
