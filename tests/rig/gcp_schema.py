"""Checks Compute Engine requests against the discovery document that Google's client ships."""

import functools
import json
import re
from importlib.resources import files

_TYPES = {"string": str, "boolean": bool, "integer": int, "number": (int, float), "array": list, "object": dict}


@functools.cache
def _document():
    return json.loads((files("googleapiclient") / "discovery_cache/documents/compute.v1.json").read_text())


@functools.cache
def _methods():
    return [
        (re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", method["path"].replace("{+", "{"))), method)
        for resource in _document()["resources"].values()
        for method in resource.get("methods", {}).values()
    ]


def find_method(verb, path):
    """The API method and its path parameters."""
    matches = [
        (m, found.groupdict()) for p, m in _methods() if m["httpMethod"] == verb and (found := p.fullmatch(path))
    ]
    return min(matches, key=lambda match: len(match[1]), default=(None, {}))


def request_errors(method, query, body):
    known = method["parameters"] | _document()["parameters"]
    errors = [f"unknown parameter {name}" for name in query if name not in known]
    return errors + (list(value_errors(body, method["request"], "body")) if "request" in method else [])


def value_errors(value, schema, where):
    schema = _document()["schemas"][schema["$ref"]] if "$ref" in schema else schema
    if value is None or schema["type"] == "any" or ("int64" in schema.get("format", "") and type(value) is int):
        return
    if not isinstance(value, _TYPES[schema["type"]]):
        yield f"{where} must be of type {schema['type']}"
    elif "enum" in schema and value not in schema["enum"]:
        yield f"{where} must be one of {schema['enum']}"
    elif "pattern" in schema and not re.fullmatch(schema["pattern"], value):
        yield f"{where} must match {schema['pattern']}"
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from value_errors(item, schema["items"], f"{where}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            inner = schema.get("properties", {}).get(key) or schema.get("additionalProperties")
            yield from value_errors(item, inner, f"{where}.{key}") if inner else [f"{where}.{key} is unknown"]
        for key, text in (value.get("labels") or {}).items():
            if not re.fullmatch(r"[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}", f"{key}={text}"):
                yield f"{where}.labels.{key} is not a valid label"
