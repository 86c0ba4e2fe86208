"""Who a GitHub Actions job says it is."""

import re

ISSUER = "token.actions.githubusercontent.com"


def subject(repository: str, environment: str) -> str:
    """The `sub` claim of a job in this environment. Neither part can be a wildcard."""
    if not re.fullmatch(r"[\w.-]+(@\d+)?/[\w.-]+(@\d+)?", repository, re.ASCII):
        raise ValueError(f"repository: {repository!r} is not OWNER/NAME or OWNER@ID/NAME@ID")
    if not re.fullmatch(r"[\w.-]+", environment, re.ASCII):
        raise ValueError(f"environment: {environment!r} may hold only letters, digits, '.', '_' and '-'")
    return f"repo:{repository}:environment:{environment}"
