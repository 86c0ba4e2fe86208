"""What nodes would download from the internet: uv, and a package index."""

import io
import os
import re
import tarfile

import flask
import uv

from tests.rig.paths import DOWNLOADS
from tests.rig.serving import serve


class Mirror:
    def __init__(self):
        self.wheels = list((DOWNLOADS / "wheels").glob("*.whl"))
        archive = io.BytesIO()
        build = f"uv-{os.uname().machine}-unknown-linux-musl"
        with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=0) as tar:
            tar.add(uv.find_uv_bin(), f"{build}/uv")

        application = flask.Flask(__name__)
        application.get(f"/astral-sh/uv/releases/download/<version>/{build}.tar.gz", endpoint="uv")(
            lambda version: archive.getvalue()
        )
        application.get("/simple/<project>/")(self._project)
        application.get("/wheels/<name>")(self._wheel)
        self.url = serve(application)
        self.environment = {"UV_INSTALLER_GITHUB_BASE_URL": self.url, "UV_DEFAULT_INDEX": f"{self.url}/simple"}

    def _project(self, project):
        names = [each.name for each in self.wheels if re.sub("[_.]", "-", each.name.split("-")[0]).lower() == project]
        return "".join(f'<a href="/wheels/{name}">{name}</a>' for name in names) or flask.abort(404)

    def _wheel(self, name):
        return flask.send_file(next(each for each in self.wheels if each.name == name))
