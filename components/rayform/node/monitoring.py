"""Prometheus and Grafana beside a Ray head, on loopback."""

from __future__ import annotations

import base64
import ctypes
import json
import os
import secrets
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import atomic
from .paths import USUAL_PORTS, ray_logs, state

_USER = "ray"


@dataclass(frozen=True)
class Monitoring:
    ray_temp: Path
    data: Path
    token_file: Path
    prometheus_port: int
    grafana_port: int
    is_shared_node: bool = False
    """Other users can reach its loopback, so both then ask for the user `ray` with the token as the password."""

    def ray_environment(self) -> dict[str, str]:
        """For `ray start`: its dashboard embeds Grafana, and it writes Grafana's data source."""
        login = base64.b64encode(f"{_USER}:{self._token()}".encode()).decode()
        return {
            "RAY_PROMETHEUS_HEADERS": json.dumps({"Authorization": f"Basic {login}"}),
            "RAY_PROMETHEUS_HOST": f"http://127.0.0.1:{self.prometheus_port}",
            "RAY_GRAFANA_HOST": f"http://127.0.0.1:{self.grafana_port}" if _grafana() else "DISABLED",
            "RAY_GRAFANA_IFRAME_HOST": f"http://localhost:{USUAL_PORTS['Grafana']}",
        }

    def start(self) -> tuple[dict[str, int], list[str]]:
        """Starts Prometheus and Grafana, once Ray's dashboard is up.

        Returns the port of each that was started, and a line for each that was not.
        """
        self.data.mkdir(parents=True, exist_ok=True)
        ports, notes = {}, []
        if not shutil.which("prometheus"):
            notes.append("Prometheus is not installed where Ray runs, so no metrics are collected.")
        elif self.is_shared_node and not _bcrypt(self._token()):
            notes.append("Prometheus was not started: its password needs a libcrypt with bcrypt, and there is none.")
        else:
            self._start_prometheus()
            ports["Prometheus"] = self.prometheus_port
        if grafana := _grafana():
            self._start_grafana(grafana)
            ports["Grafana"] = self.grafana_port
        else:
            notes.append("Grafana is not installed where Ray runs, so the dashboard shows no charts.")
        if ports and self.is_shared_node:
            notes.append(f"Sign in to {' and '.join(ports)} as `{_USER}`, with the token as the password.")
        return ports, notes

    def _token(self) -> str:
        return self.token_file.read_text().strip()

    def _start_prometheus(self) -> None:
        # Ray's own file sends no token, and so every target answers 401.
        job = {
            "job_name": "ray",
            "authorization": {"credentials_file": str(self.token_file)},
            "file_sd_configs": [
                {"files": [str(self.ray_temp / "prom_metrics_service_discovery.json")], "refresh_interval": "10s"}
            ],
        }
        config = self.data / "prometheus.yml"
        atomic.write_text(config, json.dumps({"global": {"scrape_interval": "10s"}, "scrape_configs": [job]}))
        options = [f"--config.file={config}", f"--storage.tsdb.path={self.data / 'prometheus'}"]
        if self.is_shared_node:
            users = self.data / "users.yml"
            atomic.write_text(users, json.dumps({"basic_auth_users": {_USER: _bcrypt(self._token())}}))
            options.append(f"--web.config.file={users}")
        self._spawn(
            "prometheus", ["prometheus", *options, f"--web.listen-address=127.0.0.1:{self.prometheus_port}"], {}
        )

    def _start_grafana(self, command: list[str]) -> None:
        home = os.environ.get("GF_PATHS_HOME", "/usr/share/grafana")
        config = self.ray_temp / "session_latest/metrics/grafana/grafana.ini"
        settings = {
            "GF_SERVER_HTTP_ADDR": "127.0.0.1",
            "GF_SERVER_HTTP_PORT": str(self.grafana_port),
            "GF_SECURITY_ADMIN_USER": _USER,
            "GF_SECURITY_ADMIN_PASSWORD": self._token(),
            "GF_AUTH_ANONYMOUS_ENABLED": str(not self.is_shared_node).lower(),
            "GF_ANALYTICS_REPORTING_ENABLED": "false",
            "GF_ANALYTICS_CHECK_FOR_UPDATES": "false",
            **{f"GF_PATHS_{name}": str(self.data / "grafana") for name in ("DATA", "LOGS", "PLUGINS")},
        }
        self._spawn("grafana", [*command, f"--homepath={home}", f"--config={config}"], settings)

    def _spawn(self, name: str, command: list[str], settings: dict[str, str]) -> None:
        with (self.ray_temp / "session_latest/logs" / f"{name}.log").open("ab") as log:
            subprocess.Popen(command, env=os.environ | settings, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def _bcrypt(password: str) -> str | None:
    """Hashes it in the only way that Prometheus takes. Nodes have no Python package for that, but libcrypt has it."""
    try:
        crypt = ctypes.CDLL("libcrypt.so.1").crypt
    except OSError:
        return None
    crypt.restype = ctypes.c_char_p
    # The lowest cost, as the token is too long to guess.
    hashed = (crypt(password.encode(), f"$2b$04${secrets.token_hex(11)}".encode()) or b"").decode()
    return hashed if hashed.startswith("$2b$") else None


def _grafana() -> list[str] | None:
    if shutil.which("grafana"):
        return ["grafana", "server"]
    return ["grafana-server"] if shutil.which("grafana-server") else None


def main() -> None:
    """Starts both on a cloud head, on the ports where Ray looks by default, with what monitoring.sh unpacked."""
    data = state("monitoring")
    os.environ["PATH"] += f":{data}/prometheus-home/usr/bin:{data}/grafana-home/bin"
    if (data / "grafana-home/bin").exists():
        os.environ["GF_PATHS_HOME"] = str(data / "grafana-home")
    token = Path("~/.ray/auth_token").expanduser()
    ports = USUAL_PORTS["Prometheus"], USUAL_PORTS["Grafana"]
    _, notes = Monitoring(ray_logs().parents[1], data, token, *ports).start()
    print(*notes, sep="\n")
