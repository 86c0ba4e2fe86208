"""Asks a container registry whether it has an image, without pulling it."""

from http import HTTPStatus
from urllib.request import parse_http_list, parse_keqv_list

import requests

_DOCKER_HUB = "registry-1.docker.io"
_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_TIMEOUT = 15


def why_not_pullable(image: str, login: tuple[str, str] | None) -> str | None:
    """Gives None if it can be pulled, and also if the registry does not say. With no login, nodes have none either."""
    url, headers = manifest_url(image), {"Accept": ", ".join(_MANIFESTS)}
    try:
        answer = requests.head(url, headers=headers, auth=login, timeout=_TIMEOUT)
        scheme, _, challenge = answer.headers.get("WWW-Authenticate", "").partition(" ")
        if answer.status_code == HTTPStatus.UNAUTHORIZED and scheme.lower() == "bearer":
            query = parse_keqv_list(parse_http_list(challenge))
            answer = requests.get(query.pop("realm"), params=query, auth=login, timeout=_TIMEOUT)
            if answer.ok:
                headers["Authorization"] = f"Bearer {answer.json().get('token') or answer.json()['access_token']}"
                answer = requests.head(url, headers=headers, timeout=_TIMEOUT)
    except (requests.RequestException, KeyError, ValueError, IndexError):
        return None
    if answer.status_code == HTTPStatus.NOT_FOUND:
        return "does not exist; check its name and its tag"
    if answer.status_code == HTTPStatus.UNAUTHORIZED and not login:
        return "does not exist, or needs a login that the nodes do not have"
    return None


def manifest_url(image: str) -> str:
    name, _, digest = image.partition("@")
    first, slash, rest = name.partition("/")
    has_host = slash and ("." in first or ":" in first or first == "localhost")
    host, path = (first, rest) if has_host else (_DOCKER_HUB, name)
    repository, _, tag = path.partition(":")
    if host in (_DOCKER_HUB, "docker.io", "index.docker.io"):
        host, repository = _DOCKER_HUB, repository if "/" in repository else f"library/{repository}"
    return f"https://{host}/v2/{repository}/manifests/{digest or tag or 'latest'}"
