"""A container registry, with images built from this machine's programs, a Python and Ray."""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import uuid
from pathlib import Path

import flask
import uv

from rayform.core.versions import launcher_ray_version
from tests.rig.paths import DOWNLOADS

_PROGRAMS = (
    "bash sh cat chmod chown cp dirname du env find grep id ls mkdir mktemp mv printenv realpath rm rsync sed sleep ssh"
    " stat tail tar tee touch tr uname uptime wc"
)
_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


class Registry:
    def __init__(self, hosts, https, folder):
        self._hosts, self._https, self._folder = hosts, https, folder
        self._manifests = {}
        self.pulls = []
        """(address, image) pairs."""
        self._bases = {}
        self._application = flask.Flask(__name__)
        self._application.before_request(self._require_login)
        self._application.get("/v2/", endpoint="ping")(dict)
        self._application.get("/v2/<path:repository>/manifests/<tag>")(self._manifest)
        self._application.get("/v2/<path:repository>/blobs/<digest>")(self._blob)

    def push(self, image, user="root", files=None, python="python", ray=None):
        """The image holds its own name in /image. `files` replace the base's. `python` is one of the downloads."""
        made_from = python, ray or launcher_ray_version()
        self._bases[made_from] = self._bases.get(made_from) or self._base_layer(*made_from)
        host, _, name = image.partition("/") if "." in image.split("/")[0] else ("registry-1.docker.io", "", image)
        self._https.route(host, self._application)
        top = self._folder / "top.tar"
        with tarfile.open(top, "w") as tar:
            for path, text in ({"image": image} | (files or {})).items():
                member = tarfile.TarInfo(path)
                member.size = len(text)
                tar.addfile(member, io.BytesIO(text.encode()))
        layers = [self._bases[made_from], self._store(top)]
        environment = self._hosts.environment | {"PATH": "/opt/python/bin:/usr/bin"}
        environment |= {} if user == "root" else {"HOME": f"/home/{user}"}
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
            "os": "linux",
            "config": {"User": user, "Env": [f"{key}={value}" for key, value in environment.items()]},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
        }
        top.write_text(json.dumps(config))
        manifest = {
            "schemaVersion": 2,
            "mediaType": _MANIFEST,
            "config": self._store(top) | {"mediaType": "application/vnd.docker.container.image.v1+json"},
            "layers": layers,
        }
        text = json.dumps(manifest)
        digest = f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
        self._manifests[name] = self._manifests[f"{name.split(':')[0]}:{digest}"] = text

    def _store(self, path):
        with path.open("rb") as file:
            digest = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        size = path.rename(self._folder / digest).stat().st_size
        return {"mediaType": "application/vnd.docker.image.rootfs.diff.tar.gzip", "digest": digest, "size": size}

    def _base_layer(self, python, ray):
        """Kept between runs, for as long as its recipe and its wheels are the same."""
        recipe = Path(__file__).read_bytes() + (DOWNLOADS / "wheels.done").read_bytes()
        kept = DOWNLOADS / f"image-{python}-{ray}-{hashlib.sha256(recipe).hexdigest()[:12]}.tar"
        if not kept.exists():
            self._build_base(python, ray)
            for old in DOWNLOADS.glob(f"image-{python}-{ray}-*.tar"):
                old.unlink(missing_ok=True)
            Path(shutil.move(self._folder / "base.tar", DOWNLOADS / f"draft-{uuid.uuid4()}")).rename(kept)
        return self._store(Path(shutil.copy(kept, self._folder)))

    def _build_base(self, download, ray):
        root = self._folder / "root"
        for folder in ("usr/bin", "etc", "root", "home/ray", "tmp"):
            (root / folder).mkdir(parents=True)
        (root / "bin").symlink_to("usr/bin")
        (root / "tmp").chmod(0o1777)
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/bash\nray:x:1000:1000::/home/ray:/bin/bash\n")
        programs = [shutil.which(name, path="/usr/bin") for name in _PROGRAMS.split()]
        libraries = set(re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", *programs], text=True)))
        libc = next(Path(each).parent for each in libraries if "libc.so" in each)
        libraries |= {
            libc / name for name in ("libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1")
        }
        for path in {*programs, *libraries, libc / "libstdc++.so.6", libc / "libgcc_s.so.1"}:
            target = root / str(path).lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)

        shutil.copytree("/usr/lib/locale/C.utf8", root / "usr/lib/locale/C.utf8")

        python = root / "opt/python"
        unused = shutil.ignore_patterns("include", "share", "conda-meta", "*.a", "libicu*", "libpython*", "test")
        shutil.copytree(DOWNLOADS / download, python, symlinks=True, ignore=unused)
        install = [
            "pip",
            "install",
            "--quiet",
            "--no-config",
            "--no-cache",
            "--no-index",
            "--python",
            python / "bin/python",
        ]
        links = [f"--find-links={folder}" for folder in DOWNLOADS.glob("*wheels") if folder.is_dir()]
        subprocess.run(
            [uv.find_uv_bin(), *install, *links, "--compile-bytecode", f"ray[default]=={ray}"],
            check=True,
        )
        for part in ("jars", "rllib"):  # Every host has to pull and unpack the image.
            shutil.rmtree(next(python.glob(f"lib/python*/site-packages/ray/{part}")))
        (python / "bin/ray").write_text('#!/bin/sh\nexec python -m ray.scripts.scripts "$@"\n')
        subprocess.run(["chown", "-R", "1000:1000", python, root / "home/ray"], check=True)
        subprocess.run(["tar", "-cf", self._folder / "base.tar", "--numeric-owner", "-C", root, "."], check=True)
        shutil.rmtree(root)

    def _require_login(self):
        login = flask.request.authorization
        if "docker.io" not in flask.request.host and not (login and login.password):
            return "", 401, {"WWW-Authenticate": 'Basic realm="rig"'}
        return None

    def _manifest(self, repository, tag):
        self.pulls.append((flask.request.remote_addr, f"{repository}:{tag}"))
        return self._manifests.get(f"{repository}:{tag}") or flask.abort(404), {"Content-Type": _MANIFEST}

    def _blob(self, repository, digest):
        return flask.send_from_directory(self._folder, digest)
