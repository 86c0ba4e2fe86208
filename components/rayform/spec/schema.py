"""A JSON Schema of the spec, for editors. It takes the shorthands too; `rayform check` has the last word."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from rayform.spec.cluster import ClusterSpec

_SCALARS = {"type": ["string", "number", "boolean", "null"]}


class _AsTyped(GenerateJsonSchema):
    def model_schema(self, schema: Any) -> dict[str, Any]:
        return super().model_schema(schema) | {"type": ["object", *_SCALARS["type"]]}

    def str_schema(self, schema: Any) -> dict[str, Any]:
        return dict(_SCALARS)

    def int_schema(self, schema: Any) -> dict[str, Any]:
        """A time is written with its unit."""
        return {"type": ["integer", "string"]}

    def tuple_schema(self, schema: Any) -> dict[str, Any]:
        return super().tuple_schema(schema) | {"type": ["array", "string"]}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}


def json_schema() -> dict[str, Any]:
    return ClusterSpec.model_json_schema(schema_generator=_AsTyped)
