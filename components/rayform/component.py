"""The base of the clouds' components."""

from typing import Any

import pulumi


class Component(pulumi.ComponentResource):
    def __init__(self, token: str, name: str, opts: pulumi.ResourceOptions | None) -> None:
        super().__init__(token, name, None, opts)
        self._prefix = name

    def child_name(self, name: str) -> str:
        return f"{self._prefix}-{name}"

    def child(self, kind: Any, name: str, /, options: Any = None, **inputs: Any) -> Any:
        return kind(self.child_name(name), **inputs, opts=pulumi.ResourceOptions(parent=self, **(options or {})))

    def lookup_options(self) -> pulumi.InvokeOptions:
        return pulumi.InvokeOptions(parent=self)

    def publish(self, *attributes: str) -> None:
        self.register_outputs({name: getattr(self, name) for name in attributes})


def flatten(value: Any) -> list[str]:
    """A resolved Output may have been one id or a list of them."""
    return [value] if isinstance(value, str) else [each for item in value for each in flatten(item)]


def lookup_failure(error: Exception) -> str:
    """The provider's own words, without Pulumi's preamble."""
    return " ".join(str(error).split("returned an error:")[-1].split())[:500]
