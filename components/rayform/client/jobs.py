"""Runs a job through Ray's Jobs API."""

import asyncio
import os
import time
from pathlib import Path
from typing import Any

import click

from rayform.core.errors import LaunchError


def run_job(port: int, token: str, entrypoint: str, working_dir: Path | None) -> int:
    """Streams the job's output and returns its exit status."""
    # Ray reads these when it is imported, and an address in them would win over ours.
    for name in [name for name in os.environ if name.startswith("RAY_")]:
        del os.environ[name]
    os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token, "no_proxy": "127.0.0.1"}
    from ray.job_submission import JobSubmissionClient

    try:
        client = JobSubmissionClient(f"http://127.0.0.1:{port}")
        runtime_env = {"working_dir": str(working_dir)} if working_dir else None
        job = client.submit_job(entrypoint=entrypoint, runtime_env=runtime_env)
        click.echo(f"Submitted {job}. It keeps running if you press Ctrl-C.", err=True)
        asyncio.run(_stream(client, job))
        while not (info := client.get_job_info(job)).status.is_terminal():
            time.sleep(1)
    except (OSError, RuntimeError) as error:
        raise LaunchError(f"Ray's Jobs API failed: {error}") from None
    click.echo(f"{job} {info.status}" + ("" if info.driver_exit_code is not None else f": {info.message}"), err=True)
    return 0 if info.status == "SUCCEEDED" else int(info.driver_exit_code or 1) % 256 or 1


async def _stream(client: Any, job: str) -> None:
    async for text in client.tail_job_logs(job):
        click.echo(text, nl=False)
