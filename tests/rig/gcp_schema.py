"""Finds a Compute Engine request's method in the discovery document, and checks the request against it."""

import functools
import re

from rayform.gcp.api_schema import document, faults


@functools.cache
def _methods():
    return [
        (re.compile(re.sub(r"\{\+?\w+\}", "([^/]+)", method["path"])), method)
        for resource in document()["resources"].values()
        for method in resource.get("methods", {}).values()
    ]


def find_method(verb, path):
    matches = [
        (path_form.groups, m) for path_form, m in _methods() if m["httpMethod"] == verb and path_form.fullmatch(path)
    ]
    return min(matches, key=lambda match: match[0], default=(0, None))[1]


def request_errors(method, query, body):
    known = method["parameters"] | document()["parameters"]
    errors = [f"unknown parameter {name}" for name in query if name not in known]
    return errors + [f"{key}: {fix}" for key, fix in (faults(body, method["request"]) if "request" in method else ())]
