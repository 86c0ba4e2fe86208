"""Remembers for some minutes which cluster a stack has, as exporting a stack takes seconds.

It is trusted only while the same head runs the same spec. It holds no secret: the key and the token are in the
cluster's workspace already.
"""

import contextlib
import json
import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from rayform.client.cluster import Cluster
from rayform.client.state import SavedCluster
from rayform.core.errors import LaunchError
from rayform.core.names import digest
from rayform.launch.request import ProviderSettings
from rayform.launch.workspace import Workspace
from rayform.node import atomic

KEPT_FOR = 5 * 60
_HOLDS_A_SECRET = re.compile(r"key|token|identity|^credentials$")


class _Entry(BaseModel):
    cluster: str
    head: str
    request: str
    credentials: ProviderSettings


def open_cluster(
    selection: object, export: Callable[[], SavedCluster], connect: Callable[[SavedCluster], Cluster]
) -> Cluster:
    folder = Path("~/.rayform").expanduser()
    name = f"recent-{digest([selection, _what_selects_a_stack()])}.json"
    for file in folder.glob(f"*/{name}"):
        with contextlib.suppress(OSError, ValueError, LaunchError):
            if time.time() - file.stat().st_mtime < KEPT_FOR:
                entry = _Entry.model_validate_json(file.read_bytes())
                cluster = connect(SavedCluster(entry.request, Workspace(entry.cluster).secrets(entry.credentials)))
                if cluster.up_to_date_head() == entry.head:
                    return cluster
    saved = export()
    cluster, credentials = connect(saved), saved.secrets.credentials
    with contextlib.suppress(OSError, LaunchError):  # The command itself says what is wrong.
        if not any(map(_HOLDS_A_SECRET.search, credentials)) and (head := cluster.up_to_date_head()):
            entry = _Entry(cluster=cluster.name, head=head, request=saved.request, credentials=credentials)
            atomic.write_text(Workspace(cluster.name).root / name, entry.model_dump_json())
    return cluster


def _what_selects_a_stack() -> list[object]:
    """`pulumi login` and `pulumi stack select` write these files, and a project's own can name a backend."""
    home = Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi")
    projects = [folder / "Pulumi.yaml" for folder in (Path.cwd(), *Path.cwd().parents)]
    texts = [
        each.read_text(errors="replace")
        for each in (*projects, *sorted(home.glob("workspaces/*.json")))
        if each.is_file()
    ]
    with contextlib.suppress(OSError, ValueError):
        texts.append(json.loads((home / "credentials.json").read_text()).get("current"))
    return [str(Path.cwd()), texts, [os.environ.get(f"PULUMI_{name}") for name in ("STACK", "BACKEND_URL")]]
