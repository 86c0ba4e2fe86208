import asyncio
import os
import signal

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and so would each process to which a test sends Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    if "boot" not in config.option.markexpr:
        items[:] = [item for item in items if not item.get_closest_marker("boot")]


@pytest.fixture(scope="session")
def rig_available():
    if not os.environ.get("RAYFORM_TEST_SANDBOX"):
        reason = os.environ.get("RAYFORM_TEST_NO_RIG", "the rig runs only in the sandbox that ./scripts/test makes")
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture
def cloud():
    from tests.mocks import Cloud

    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    yield Cloud()
    for task in (left := asyncio.all_tasks(loop)):  # A program that fails leaves registrations waiting.
        task.cancel()
    loop.run_until_complete(asyncio.gather(*left, return_exceptions=True))
    loop.close()


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def no_prices_from_earlier(tmp_path_factory, monkeypatch, request):
    """`rayform check` reads the prices that the user's cache has."""
    if request.node.get_closest_marker("cost"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
