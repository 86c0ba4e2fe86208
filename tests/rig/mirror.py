"""What nodes would download from the internet: uv, Python packages and apt packages."""

import hashlib
import os
import re
import shutil
import subprocess
import tarfile
import threading
import time

import flask
import uv

from tests.rig.paths import DOWNLOADS
from tests.rig.serving import serve
from tests.rig.wheels import write_wheel


class Mirror:
    def __init__(self, folder):
        self.folder = folder
        self.indexes = {"simple": list(DOWNLOADS.glob("*wheels/*.whl")), "private": [], "torch": []}
        self.bytes_per_second, self._busy_until, self._lock = None, {}, threading.Lock()
        """A limit on wheels, for all of one host's downloads together."""
        self.private_password = "pass word$1"
        build = f"uv-{os.uname().machine}-unknown-linux-musl"
        with tarfile.open(folder / f"{build}.tar.gz", "w:gz", compresslevel=0) as tar:
            tar.add(uv.find_uv_bin(), f"{build}/uv")
        self._make_apt_repository()

        application = flask.Flask(__name__)
        application.get("/astral-sh/uv/releases/download/<version>/<name>")(self._file)
        application.get("/apt/./<name>")(self._file)
        application.get("/apt-syncing/./<name>")(self._half_synced)
        application.get("/<index>/<project>/")(self._project)
        application.get("/<index>/<project>/<name>")(self._wheel)
        self.url = serve(application)
        self.environment = {
            "UV_INSTALLER_GITHUB_BASE_URL": self.url,
            # The archive is made here from the same version's wheel, so it is not GitHub's byte for byte.
            "UV_ARCHIVE_SHA256": hashlib.sha256((folder / f"{build}.tar.gz").read_bytes()).hexdigest(),
            "UV_DEFAULT_INDEX": f"{self.url}/simple",
        }
        self.files = {"etc/apt/sources.list": f"deb [trusted=yes] {self.url}/apt ./\n"}

    def publish(self, name, version, index="simple", megabytes=0):
        self.indexes[index].append(write_wheel(self.folder, name, version, megabytes=megabytes))

    def _file(self, name, version=None):
        return flask.send_from_directory(self.folder, name)

    def _half_synced(self, name):
        """A repository whose index is not the one that its Release file names: apt's "Mirror sync in progress?"."""
        release = f"Date: Mon, 01 Jan 2024 00:00:00 UTC\nSHA256:\n {'0' * 64} 1000 Packages\n"
        return {"Release": release, "Packages": "Package: newer\n"}.get(name) or flask.abort(404)

    def _wheels(self, index, project):
        login = flask.request.authorization
        if index == "private" and not (login and login.password == self.private_password):
            flask.abort(401)
        named = {path.name: path for path in self.indexes[index]}
        return {
            name: path for name, path in named.items() if re.sub("[_.]", "-", name.split("-")[0]).lower() == project
        }

    def _project(self, index, project):
        return "".join(f'<a href="{name}">{name}</a>' for name in self._wheels(index, project)) or flask.abort(404)

    def _wheel(self, index, project, name):
        path = self._wheels(index, project)[name]
        if not self.bytes_per_second or "Range" in flask.request.headers or flask.request.method == "HEAD":
            return flask.send_file(path)
        pieces = self._slowly(path, flask.request.remote_addr)
        return flask.Response(pieces, content_type="application/zip", headers={"Content-Length": path.stat().st_size})

    def _slowly(self, path, host):
        with path.open("rb") as file:
            while piece := file.read(2**20):
                with self._lock:
                    # A host that has been slow to read may catch up by a tenth of a second.
                    start = max(self._busy_until.get(host, 0), time.monotonic() - 0.1)
                    self._busy_until[host] = due = start + len(piece) / self.bytes_per_second
                time.sleep(max(0, due - time.monotonic()))
                yield piece

    def _make_apt_repository(self):
        # Docker's real package is slow to unpack, so this one links to a copy that is unpacked already.
        programs = [path.relative_to(DOWNLOADS / "docker") for path in (DOWNLOADS / "docker/usr").glob("*bin/*")]
        self._make_deb("docker.io", {path.name: f"/opt/docker/{path}" for path in programs})
        self._make_deb("rig-tool", {"rig-tool": "/usr/bin/true"})
        for deb in (DOWNLOADS / "debs").glob("*.deb"):
            shutil.copy(deb, self.folder / f"{deb.name.split('_')[0]}.deb")
        entries = [
            subprocess.check_output(["dpkg-deb", "--field", deb], text=True)
            + f"Filename: ./{deb.name}\nSize: {deb.stat().st_size}\n"
            + f"SHA256: {hashlib.sha256(deb.read_bytes()).hexdigest()}\n"
            for deb in self.folder.glob("*.deb")
        ]
        (self.folder / "Packages").write_text("\n".join(entries))

    def _make_deb(self, name, links):
        tree = self.folder / name
        (tree / "usr/bin").mkdir(parents=True)
        (tree / "DEBIAN").mkdir()
        fields = {"Package": name, "Version": "99", "Architecture": "all", "Maintainer": "rig", "Description": name}
        (tree / "DEBIAN/control").write_text("".join(f"{key}: {value}\n" for key, value in fields.items()))
        for link, target in links.items():
            (tree / "usr/bin" / link).symlink_to(target)
        subprocess.run(["dpkg-deb", "--build", tree, self.folder / f"{name}.deb"], check=True, capture_output=True)
