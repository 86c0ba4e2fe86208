"""Ray's Jobs API, through a tunnel to the head."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rayform.client.cluster import Head
from rayform.core.errors import LaunchError
from rayform.node.jobs import JobSummary


class JobsApiError(LaunchError):
    pass


class JobsApi:
    def __init__(self, client: Any) -> None:
        self._client = client

    def jobs(self) -> list[JobSummary]:
        """Drivers that were started in a shell or a notebook are among them, under Ray's numbers."""
        return [
            JobSummary.of(each.submission_id or each.job_id, dict(each, status=each.status.value))
            for each in self._client.list_jobs()
        ]

    def is_driver(self, job: JobSummary) -> bool:
        return not self._client.get_job_info(job.name).submission_id

    def submit(self, name: str, command: str, owner: str, runtime_env: Mapping[str, Any]) -> None:
        try:
            self._client.submit_job(
                entrypoint=command, submission_id=name, runtime_env=dict(runtime_env), metadata={"rayform/owner": owner}
            )
        except (TypeError, ValueError) as error:
            raise LaunchError(f"Ray does not take this runtime environment: {error}") from None
        except RuntimeError as error:
            if "already exists" in str(error):
                raise LaunchError(f"the cluster has had a job named {name} already; choose another --name") from None
            raise

    def stop(self, job: JobSummary) -> None:
        self._client.stop_job(job.name)

    def output(self, job: JobSummary) -> str:
        return str(self._client.get_job_logs(job.name))

    def stream(self, job: JobSummary, write: Callable[[str], None]) -> None:
        """Writes the output from its start, until the job ends or the connection does."""

        async def run() -> None:
            async for text in self._client.tail_job_logs(job.name):
                write(text)

        asyncio.run(run())


@contextmanager
def open_jobs_api(head: Head) -> Iterator[JobsApi]:
    port = head.ports["dashboard"]
    # Ray reads these when it is imported, and an address in them would win over ours.
    for name in [name for name in os.environ if name.startswith("RAY_") and "RUNTIME_ENV" not in name]:
        del os.environ[name]
    no_proxy = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
    os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": head.token, "no_proxy": no_proxy}
    from aiohttp import ClientError
    from ray.exceptions import RayError
    from ray.job_submission import JobSubmissionClient

    logging.getLogger("ray.dashboard.modules.job.sdk").setLevel(logging.ERROR)  # It reports each closed connection.
    with head.connection.tunnel({port: 0}) as tunnel:
        try:
            yield JobsApi(JobSubmissionClient(f"http://127.0.0.1:{tunnel.ports[port]}"))
        except BrokenPipeError:  # Our own output, as under `| head`.
            raise
        except (OSError, RuntimeError, ClientError, RayError) as error:
            raise JobsApiError(f"Ray's Jobs API failed: {error}") from None
