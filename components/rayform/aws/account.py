"""A sign-in to the AWS account that a stack's resources are in."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from rayform.aws.credentials import Credentials
from rayform.core.errors import LaunchError
from rayform.launch.request import ProviderSettings

_RETRIES = Config(retries={"mode": "standard", "total_max_attempts": 10})
_ONE_TRY = Config(retries={"mode": "standard", "total_max_attempts": 1}, connect_timeout=10)


class Account:
    def __init__(self, subject: str, place: Mapping[str, str], provider_settings: ProviderSettings) -> None:
        """Signs in, and refuses another account: there a sweep would find nothing, and report success."""
        credentials = Credentials(place["region"], provider_settings)
        with explained("sign in"):
            self.environment = credentials.environment()
            self._session = credentials.session(self.environment)
            found = self.client("sts").get_caller_identity()["Account"]
        if found != place["account"]:
            raise LaunchError(
                f"{subject} is in AWS account {place['account']}, but the credentials here are for {found}."
                " Nothing was changed. Use the stack's credentials and try again."
            )

    def client(self, service: Any, region: str | None = None, patient: bool = True) -> Any:
        return self._session.client(service, region_name=region, config=_RETRIES if patient else _ONE_TRY)


def clients_for(region: str, provider_settings: ProviderSettings) -> Callable[[str, str], Any]:
    """For questions whose answer is the same in every account. It signs in only when a client is wanted."""

    @cache
    def session() -> Any:
        credentials = Credentials(region, provider_settings)
        return credentials.session(credentials.environment())

    return lambda service, where: session().client(service, region_name=where, config=_ONE_TRY)


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turns boto3's errors into a message that says what was being done."""
    try:
        yield
    except (Boto3Error, BotoCoreError, ClientError) as error:
        raise LaunchError(f"could not {action} on AWS: {error}") from None
