"""Value types that both clouds' sections use."""

from ipaddress import IPv4Network
from typing import Annotated

from pydantic import AfterValidator

from rayform.spec.findings import InvalidValueError
from rayform.spec.values import Text, matching


def _cidr(text: str) -> str:
    try:
        return str(IPv4Network(text))
    except ValueError as error:
        raise ValueError(f"{text!r} is not an IPv4 range such as 203.0.113.0/24 ({error})") from None


def _ssh_source(text: str) -> str:
    if IPv4Network(text).prefixlen < 8:
        raise InvalidValueError(f"{text} would open SSH to the internet", "list your own ranges, or leave ssh_from out")
    return text


Cidr = Annotated[Text, AfterValidator(_cidr)]
SshSource = Annotated[Cidr, AfterValidator(_ssh_source)]
SshUser = Annotated[Text, matching(r"[a-z_][a-z0-9_-]{0,31}", "a Linux user name")]
Revision = Annotated[Text, matching(r"[\w.-]{1,32}", "a short label such as 2 or 2027-01")]
