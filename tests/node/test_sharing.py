"""A new worker copies packages from a node that has them."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import uv

from rayform.node.software import building, sharing, venvs
from rayform.node.supervisor import package_server
from tests.rig.wheels import write_wheel

PINS = ["one==1.0", "two==1.0 ; os_name == 'posix'"]


@pytest.fixture
def source(home, tmp_path, monkeypatch):
    (home / ".ray").mkdir()
    (home / ".ray/auth_token").write_text("token")
    venvs.create(venv := tmp_path / "source", sys.executable, on_top_of_it=False)
    wheels = [write_wheel(tmp_path, name, "1.0").parent for name in ("one", "two")]
    install = ["pip", "install", "--offline", "--no-cache", "--no-index", f"--find-links={wheels[0]}", "one", "two"]
    subprocess.run([uv.find_uv_bin(), "--no-config", *install, "--python", venv / "bin/python"], check=True)
    monkeypatch.setattr(building, "shared_venv", lambda origin: venv if origin == "same" else None)
    return venv


@pytest.fixture
def server(source, monkeypatch):
    with package_server.PackageServer(("127.0.0.1", 0)) as running:
        monkeypatch.setattr(sharing, "PORT", running.server_address[1])
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def fetched(server, tmp_path):
    venvs.create(venv := tmp_path / "new", sys.executable, on_top_of_it=False)

    def fetch(pins=PINS, origin="same"):
        sharing.fetch(venv, origin, pins, "127.0.0.1", "cpu")
        return sorted(each.name for each in venvs.site_packages(venv).glob("*.dist-info"))

    fetch.venv = venv
    return fetch


def test_packages_come_with_their_bytecode_and_commands_that_run_in_the_new_venv(source, fetched):
    subprocess.run([source / "bin/python", "-E", "-c", "import one"], check=True)
    assert fetched() == ["one-1.0.dist-info", "two-1.0.dist-info"]
    assert len(list(venvs.site_packages(fetched.venv).glob("__pycache__/one.*.pyc"))) == 1
    assert str(source) not in (fetched.venv / "bin/one-version").read_text()
    assert subprocess.check_output([fetched.venv / "bin/one-version"], text=True) == "1.0\n"


def test_another_version_or_platform_is_left_to_the_index(fetched):
    assert fetched(origin="arm") == fetched(["one==2.0"]) == []


def test_only_a_node_with_the_same_indexes_and_hashes_may_give_packages():
    def origin(*requirements, **variables):
        wanted = SimpleNamespace(requirements=requirements, variables=variables)
        environment = SimpleNamespace(recipe=SimpleNamespace(of=lambda group: wanted))
        return building._origin(SimpleNamespace(version="3.11.9"), environment, "cpu")

    assert origin("one==1.0") == origin("one==1.0", "two", TEAM="ml")
    others = [
        origin("one==1.0"),
        origin("one==1.0 --hash=sha256:aa"),
        origin("one==1.0 --hash=sha256:bb"),
        origin("one==1.0", "--index-url=https://example.com/simple"),
        origin("one==1.0", UV_TORCH_BACKEND="cpu"),
    ]
    assert len(set(others)) == len(others)


@pytest.mark.parametrize("change", ["edit", "remove", "compile"])
def test_what_a_node_has_changed_or_built_stays_there(change, source, fetched):
    module, wheel = (venvs.site_packages(source) / name for name in ("two.py", "two-1.0.dist-info/WHEEL"))
    if change == "compile":
        wheel.write_text("Tag: cp311-cp311-linux_x86_64\n")
        os.utime(wheel, (0, 0))
    else:
        module.unlink() if change == "remove" else os.utime(module, (2**31, 2**31))
    assert fetched() == ["one-1.0.dist-info"]


def test_a_downloaded_wheel_with_the_tag_of_a_local_build_is_handed_on_and_on(source, fetched, tmp_path):
    wheel = venvs.site_packages(source) / "two-1.0.dist-info/WHEEL"
    wheel.write_text("Tag: cp311-cp311-linux_x86_64\n")
    os.utime(wheel, (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as index:
        threading.Thread(target=index.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{index.server_port}/"
        install = ["pip", "install", f"--cache-dir={tmp_path}/cache", f"--target={tmp_path}/other", "two"]
        subprocess.run([uv.find_uv_bin(), "--no-config", *install, "--no-index", f"--find-links={url}"], check=True)
        index.shutdown()
    sharing.note_downloads(source, tmp_path / "cache")
    assert len(fetched()) == 2
    assert list(dict(sharing.offered(fetched.venv, ["two==1.0"]))) == ["two==1.0"]


def test_without_the_clusters_token_nothing_is_given(fetched, monkeypatch):
    asker, password = threading.current_thread(), sharing.password
    monkeypatch.setattr(sharing, "password", lambda: "guess" if threading.current_thread() is asker else password())
    assert fetched() == []


def test_a_worker_waits_for_its_turn_but_not_for_ever(server, fetched, monkeypatch):
    monkeypatch.setattr(sharing, "_WAIT_FOR_A_TURN", 0.5)
    server.turns = threading.Semaphore(0)
    assert fetched() == []
    server.last_size = 5 * 10**9  # So much is worth a longer wait.
    threading.Timer(1, server.turns.release).start()
    assert len(fetched()) == 2


def test_25_workers_at_once_are_served_four_at_a_time(server, tmp_path, monkeypatch):
    serving, most, offered = set(), [], sharing.offered

    def slowly(*given):
        serving.add(threading.current_thread())
        time.sleep(0.05)
        most.append(len(serving))
        serving.remove(threading.current_thread())
        return offered(*given)

    monkeypatch.setattr(sharing, "offered", slowly)
    monkeypatch.setattr(sharing, "_WAIT_FOR_A_TURN", 300)
    workers = [tmp_path / f"worker{number}" for number in range(25)]
    for venv in workers:
        venv.mkdir()
    with ThreadPoolExecutor(len(workers)) as pool:
        list(pool.map(lambda venv: sharing.fetch(venv, "same", PINS, "127.0.0.1", "cpu"), workers))
    assert [len(list(venvs.site_packages(venv).glob("*.dist-info"))) for venv in workers] == [2] * 25
    assert max(most) <= 4


def test_an_archive_that_lacks_a_file_is_noticed(fetched, monkeypatch):
    offered = sharing.offered
    monkeypatch.setattr(sharing, "offered", lambda *given: ((pin, [*files, "gone"]) for pin, files in offered(*given)))
    with pytest.raises(sharing.BrokenCopyError):
        fetched()
