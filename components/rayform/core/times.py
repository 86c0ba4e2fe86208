"""Times for people to read. Lengths are written as in a spec."""

import time
from datetime import datetime


def duration(seconds: float) -> str:
    """Gives the two largest units, such as 1h30m."""
    left = max(0, round(seconds))
    parts: list[str] = []
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def moment(timestamp: float) -> str:
    when = datetime.fromtimestamp(timestamp).astimezone()
    return f"at {when:%H:%M %Z} on {when:%Y-%m-%d} ({duration(time.time() - timestamp)} ago)"
