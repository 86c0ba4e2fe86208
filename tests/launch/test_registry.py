"""Against a registry that answers as the distribution spec's token flow says."""

from types import SimpleNamespace

import pytest
import requests

from rayform.launch.registry import manifest_url, why_not_pullable

pytestmark = pytest.mark.faults


@pytest.mark.parametrize(
    ("image", "url"),
    [
        ("ubuntu", "registry-1.docker.io/v2/library/ubuntu/manifests/latest"),
        ("docker.io/rayproject/ray:2.61.0", "registry-1.docker.io/v2/rayproject/ray/manifests/2.61.0"),
        ("example.com:5000/a/b:1@sha256:00", "example.com:5000/v2/a/b/manifests/sha256:00"),
    ],
)
def test_an_images_name_gives_its_manifests_address(image, url):
    assert manifest_url(image) == f"https://{url}"


@pytest.mark.parametrize(
    ("status", "login", "reason"),
    [
        (200, None, None),
        (404, None, "check its name"),
        (401, None, "needs a login"),
        (401, ("a", "b"), None),
        (429, None, None),
    ],
)
def test_only_a_clear_no_counts(monkeypatch, status, login, reason):
    challenge = 'Bearer realm="https://auth.example.com/token",service="hub",scope="repository:a/b:pull,push"'

    def head(url, headers, **_):
        is_signed_in = headers.get("Authorization") == "Bearer repository:a/b:pull,push"
        return SimpleNamespace(status_code=status if is_signed_in else 401, headers={"WWW-Authenticate": challenge})

    monkeypatch.setattr(requests, "head", head)
    monkeypatch.setattr(
        requests, "get", lambda url, params, **_: SimpleNamespace(ok=True, json=lambda: {"token": params["scope"]})
    )
    found = why_not_pullable("example.com/a/b:1", login)
    assert reason in found if reason else found is None
