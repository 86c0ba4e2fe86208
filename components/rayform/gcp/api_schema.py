"""Checks values against Compute Engine's discovery document, which Google's client ships."""

import json
import re
from collections.abc import Iterator
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from rayform.spec import Key
from rayform.spec.findings import did_you_mean

_TYPES: dict[str, Any] = {
    "string": str,
    "boolean": bool,
    "integer": int,
    "number": (int, float),
    "array": list,
    "object": dict,
}
_WORDS = {"array": "a list", "object": "a mapping", "string": "text", "boolean": "true or false"}


@cache
def document() -> Any:
    path = "googleapiclient/discovery_cache/documents/compute.v1.json"
    return json.loads(Path(str(distribution("google-api-python-client").locate_file(path))).read_text())


def faults(value: Any, schema: dict[str, Any], key: Key = ()) -> Iterator[tuple[Key, str]]:
    """Each place that the API would refuse, with the fix."""
    schema = document()["schemas"][schema["$ref"]] if "$ref" in schema else schema
    kind = schema["type"]
    if value is None or kind == "any" or ("int64" in schema.get("format", "") and type(value) is int):
        return
    if not isinstance(value, _TYPES[kind]):
        yield key, f"it must be {_WORDS.get(kind, 'a number')}"
    elif "enum" in schema and value not in schema["enum"]:
        yield key, f"it must be one of {', '.join(schema['enum'])}"
    elif "pattern" in schema and not re.fullmatch(schema["pattern"], str(value)):
        yield key, f"it must match {schema['pattern']}"
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from faults(item, schema["items"], (*key, index))
    elif isinstance(value, dict):
        known = schema.get("properties", {})
        for name, item in value.items():
            if inner := known.get(name) or schema.get("additionalProperties"):
                yield from faults(item, inner, (*key, name))
            else:
                yield (*key, name), did_you_mean(name, known) or "remove it"
            if key[-1:] == ("labels",) and not re.fullmatch(
                r"[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}", f"{name}={item}"
            ):
                yield (*key, name), "use up to 63 lower-case letters, digits, - and _"
