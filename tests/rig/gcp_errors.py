"""Errors in the form that Google's APIs give them."""

import json

from werkzeug import Response


class ApiError(Exception):
    def __init__(self, status, message, reason="invalid"):
        error = {"code": status, "message": message, "errors": [{"reason": reason, "message": message}]}
        self.answer = Response(json.dumps({"error": error}), status, content_type="application/json")


def rate_limit():
    """Compute Engine's is a 403, not a 429."""
    return ApiError(
        403, "Quota exceeded for quota metric 'Queries' and limit 'Queries per minute'", "rateLimitExceeded"
    )


def not_ready(path):
    return ApiError(400, f"The resource '{path}' is not ready", "resourceNotReady")


def operation_error(code, message="The operation failed."):
    return {"errors": [{"code": code, "message": message}]}


STOCK_OUT = operation_error("ZONE_RESOURCE_POOL_EXHAUSTED", "The zone does not have enough resources available.")
