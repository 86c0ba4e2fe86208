"""The base of each cloud's model of its Pulumi provider's settings."""

import json
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic.alias_generators import to_camel

T = TypeVar("T")

MaybeJson = Annotated[T, BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)]
"""Pulumi hands a list or an object over as JSON text."""


class ProviderModel(BaseModel):
    """Takes keys in either case style, and ignores those that it does not know."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, hide_input_in_errors=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_settings_take_their_defaults(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value} if isinstance(data, dict) else data
