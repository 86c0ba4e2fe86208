"""Google's errors, as messages for the user."""

from collections.abc import Iterator
from contextlib import contextmanager

from google.auth.exceptions import GoogleAuthError

from rayform.core.errors import LaunchError
from rayform.node.clouds.gcp_api import GcpError


@contextmanager
def explained(action: str, project: str) -> Iterator[None]:
    try:
        yield
    except (GcpError, GoogleAuthError, OSError, ValueError) as error:
        is_denied = isinstance(error, GcpError) and error.status in (401, 403) and not error.passes
        fix = ". Check that these are the stack's credentials." if is_denied else ""
        raise LaunchError(f"could not {action} in the GCP project {project}: {error}{fix}") from None
