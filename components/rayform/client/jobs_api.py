"""Ray's Jobs API, through a tunnel to the head.

Ray's SDK takes over a second to import, so it is kept for what needs it: sending a job's files, and streaming.
"""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import requests

from rayform.client.cluster import Head
from rayform.core.errors import LaunchError
from rayform.node.jobs import ENDED, JobSummary

_TIMEOUT = 120
_A_SHORT_JOB_RUNS_FOR = 0.5


class JobsApiError(LaunchError):
    pass


class JobsApi:
    def __init__(self, url: str, token: str) -> None:
        self._url, self._token, self._session = url, token, requests.Session()
        self._session.trust_env = False  # No proxy.
        self._session.headers["Authorization"] = f"Bearer {token}"

    def jobs(self) -> list[JobSummary]:
        """Drivers that were started in a shell or a notebook are among them, under Ray's numbers."""
        return [JobSummary.of(each.get("submission_id") or each["job_id"], each) for each in self._call("GET")]

    def is_driver(self, job: JobSummary) -> bool:
        return not self._call("GET", job.name).get("submission_id")

    def submit(self, name: str, command: str, owner: str, runtime_env: Mapping[str, Any]) -> None:
        job = {"entrypoint": command, "submission_id": name, "metadata": {"rayform/owner": owner}}
        try:
            if runtime_env:
                with self._sdk() as client:
                    client.submit_job(**job, runtime_env=dict(runtime_env))
            else:
                self._call("POST", body=job)
        except (TypeError, ValueError) as error:
            raise LaunchError(f"Ray does not take this runtime environment: {error}") from None
        except RuntimeError as error:
            if "already exists" in str(error):
                raise LaunchError(f"the cluster has had a job named {name} already; choose another --name") from None
            raise

    def stop(self, job: JobSummary) -> None:
        self._call("POST", job.name, "stop")

    def output(self, job: JobSummary) -> str:
        return str(self._call("GET", job.name, "logs")["logs"])

    def stream(self, job: JobSummary, write: Callable[[str], None]) -> None:
        """Writes the output from its start, until the job ends or the connection does. A short job's is left out."""

        async def run(client: Any) -> None:
            async for text in client.tail_job_logs(job.name):
                write(text)

        if not self._is_short(job):
            with self._sdk() as client:
                asyncio.run(run(client))

    def _is_short(self, job: JobSummary) -> bool:
        """Ray's stream takes some seconds to notice that a job has ended."""
        pending = asked = time.monotonic()
        while job.state == "PENDING" and time.monotonic() < min(pending + _A_SHORT_JOB_RUNS_FOR, asked + 5):
            if (state := self._call("GET", job.name)["status"]) in ENDED:
                return True
            pending = time.monotonic() if state == "PENDING" else pending
            time.sleep(0.05)
        return False

    def _call(self, method: str, *path: str, body: object = None) -> Any:
        url = f"{self._url}/api/jobs/{'/'.join(quote(each, safe='') for each in path)}"
        answer = self._session.request(method, url, json=body, timeout=_TIMEOUT)
        if not answer.ok:
            raise RuntimeError(f"status {answer.status_code}: {answer.text.strip()[-500:]}")
        return answer.json()

    @contextmanager
    def _sdk(self) -> Iterator[Any]:
        # Ray reads these when it is imported, and an address in them would win over ours.
        for name in [name for name in os.environ if name.startswith("RAY_") and "RUNTIME_ENV" not in name]:
            del os.environ[name]
        no_proxy = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
        os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": self._token, "no_proxy": no_proxy}
        from aiohttp import ClientError
        from ray.exceptions import RayError
        from ray.job_submission import JobSubmissionClient

        logging.getLogger("ray.dashboard.modules.job.sdk").setLevel(logging.ERROR)  # It reports each closed connection.
        try:
            yield JobSubmissionClient(self._url)
        except (ClientError, RayError) as error:
            raise RuntimeError(str(error)) from None


@contextmanager
def open_jobs_api(head: Head) -> Iterator[JobsApi]:
    with head.connection.brief_tunnel(head.ports["dashboard"]) as port:
        try:
            yield JobsApi(f"http://127.0.0.1:{port}", head.token)
        except BrokenPipeError:  # Our own output, as under `| head`.
            raise
        except (OSError, RuntimeError) as error:
            raise JobsApiError(f"Ray's Jobs API failed: {error}") from None
