"""Asks the cloud's metadata service whether this spot machine is being taken back.

The variables that move the service's address are those that each cloud's own SDKs read.
"""

from __future__ import annotations

import calendar
import json
import os
import time
import urllib.request
from http.client import HTTPException

_GCE_SHUTDOWN_SECONDS = 30


def end_announced(cloud: str) -> float:
    """Returns when the machine ends, or zero if there is no notice or no answer."""
    try:
        return {"aws": _on_ec2, "gcp": _on_compute_engine}[cloud]()
    except (OSError, HTTPException, ValueError, KeyError):  # EC2 answers 404 until there is a notice.
        return 0


def _on_ec2() -> float:
    service = os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://169.254.169.254").rstrip("/")
    token = _ask(f"{service}/latest/api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"}, "PUT")
    notice = _ask(f"{service}/latest/meta-data/spot/instance-action", {"X-aws-ec2-metadata-token": token})
    return calendar.timegm(time.strptime(json.loads(notice)["time"], "%Y-%m-%dT%H:%M:%SZ"))


def _on_compute_engine() -> float:
    host = os.environ.get("GCE_METADATA_HOST", "metadata.google.internal")
    answer = _ask(f"http://{host}/computeMetadata/v1/instance/preempted", {"Metadata-Flavor": "Google"})
    return time.time() + _GCE_SHUTDOWN_SECONDS if answer.strip() == "TRUE" else 0


def _ask(url: str, headers: dict[str, str], method: str = "GET") -> str:
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(urllib.request.Request(url, headers=headers, method=method), timeout=2) as answer:
        return str(answer.read().decode())
