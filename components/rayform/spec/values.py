"""The base model and the small value types that the spec's sections share."""

import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    WrapValidator,
    model_validator,
)

from rayform.spec.findings import InvalidValueError
from rayform.spec.yaml_file import LONE_SURROGATE, has_lone_surrogate, resolve_scalars

T = TypeVar("T")


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_keys_take_their_defaults(cls, data: Any) -> Any:
        if data is None:
            return {}
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


def matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r} is not {expected}")
        return text

    return AfterValidator(check)


def _text(value: Any) -> Any:
    # A spec file keeps scalars as typed. Stack config does not: by now 3.10 would be 3.1.
    if isinstance(value, bool | float):
        raise InvalidValueError(f"was read as {value!r}, which may not be what was typed", "put it in quotes")
    if isinstance(value, str) and "\0" in value:
        raise InvalidValueError("holds a NUL character", "remove it")
    if isinstance(value, str) and has_lone_surrogate(value):
        raise InvalidValueError(*LONE_SURROGATE)
    return str(value) if isinstance(value, int) else value


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {str(value).lower()}")
    return value


def _seconds(value: Any) -> int:
    if not isinstance(value, str) or not re.fullmatch(r"([0-9]+[dhms] ?)+", value):
        raise ValueError(f"must be a time with its unit, such as 90s, 5m or 1h30m, not {value!r}")
    units = {"d": 86400, "h": 3600, "m": 60, "s": 1}
    return sum(int(count) * units[unit] for count, unit in re.findall(r"(\d+)(\w)", value))


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) or is_output(value) else value


def is_output(value: object) -> bool:
    # Pulumi is slow to import, and an Output cannot exist before it has been.
    pulumi = sys.modules.get("pulumi")
    return pulumi is not None and isinstance(value, pulumi.Output)


def _unless_output(value: Any, validate: Callable[[Any], Any]) -> Any:
    return value if is_output(value) else validate(value)


Text = Annotated[str, BeforeValidator(_text)]
Count = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=0)]
Price = Annotated[float, BeforeValidator(_not_a_flag), Field(gt=0)]
Seconds = Annotated[int, BeforeValidator(_seconds), Field(gt=0)]
Many = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
"""A list, or a single item that stands for a list of one."""
Raw = Annotated[dict[str, Any], BeforeValidator(resolve_scalars)]

if TYPE_CHECKING:
    from pulumi import Output

    MaybeOutput: TypeAlias = T | Output[Any]
else:
    MaybeOutput = Annotated[T, WrapValidator(_unless_output)]
