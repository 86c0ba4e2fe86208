"""Who a GitHub Actions job says it is."""

import re

ISSUER = "token.actions.githubusercontent.com"


def subject(repository: str, environment: str) -> str:
    """The `sub` claim of a job in this environment. Neither part can be a wildcard."""
    # As GitHub's API gives it, in `sub_claim_prefix`.
    repository = repository.removeprefix("repo:")
    if not re.fullmatch(r"[\w.-]+(@\d+)?/[\w.-]+(@\d+)?", repository, re.ASCII):
        raise ValueError(f"repository: {repository!r} is not OWNER@ID/NAME@ID or OWNER/NAME")
    if not re.fullmatch(r"[\w.-]+", environment, re.ASCII):
        raise ValueError(f"environment: {environment!r} may hold only letters, digits, '.', '_' and '-'")
    return f"repo:{repository}:environment:{environment}"
