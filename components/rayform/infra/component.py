"""The base of the clouds' components."""

from collections.abc import Iterable
from typing import Any

import pulumi
import pulumi_random

from rayform.core.names import digest


class Component(pulumi.ComponentResource):
    def __init__(self, token: str, name: str, opts: pulumi.ResourceOptions | None) -> None:
        super().__init__(token, name, None, opts)
        self._prefix = name

    def child_name(self, name: str) -> str:
        return f"{self._prefix}-{name}"

    def child_options(self, options: pulumi.ResourceOptions | None = None) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions.merge(pulumi.ResourceOptions(parent=self), options)

    def pin(self, name: str, value: pulumi.Input[str]) -> pulumi.Output[str]:
        """Returns the value as it was when this name was first deployed. The resource is only a place in the state."""
        kept = pulumi_random.RandomId(
            self.child_name(name),
            byte_length=1,
            keepers={"value": value},
            opts=self.child_options(pulumi.ResourceOptions(ignore_changes=["keepers"])),
        )
        return kept.keepers.apply(lambda keepers: (keepers or {})["value"])

    def lookup_options(self) -> pulumi.InvokeOptions:
        return pulumi.InvokeOptions(parent=self)

    def publish(self, *attributes: str) -> None:
        self.register_outputs({name: getattr(self, name) for name in attributes})


def made_before_old_goes() -> pulumi.ResourceOptions:
    """For a resource whose name changes whenever it is replaced.

    Pulumi would delete the old one first, while nodes still use it. If the new one then failed, some releases of
    Pulumi would be left with a state that they refuse to read.
    """
    return pulumi.ResourceOptions(delete_before_replace=False)


def known_or_empty(secret: pulumi.Output[str]) -> pulumi.Output[str]:
    """In a first preview a new secret is unknown, and whatever takes it would not run."""

    async def value() -> str:
        return await secret.future() or "" if await secret.is_known() else ""

    return pulumi.Output.secret(value())


def flatten(value: Any) -> list[str]:
    """Makes one flat list of ids. A resolved Output may have been one id or a list of them."""
    return [value] if isinstance(value, str) else [each for item in value for each in flatten(item)]


def lookup_failure(error: Exception) -> str:
    """The provider's own words, without Pulumi's preamble."""
    return " ".join(str(error).split("returned an error:")[-1].split())[:500]


def keyed(items: Iterable[pulumi.Input[str]]) -> dict[str, pulumi.Input[str]]:
    """Names for one child per item: from its value where that is known, so that reordering changes nothing."""
    return {digest(item, 8) if isinstance(item, str) else str(index): item for index, item in enumerate(items)}


def first_line(text: str | None) -> str:
    """Under Pulumi's mocks there may be no text."""
    return (text or "").partition("\n")[0]
