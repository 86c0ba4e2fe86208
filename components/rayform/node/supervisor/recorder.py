"""Saves the cluster's history where it outlasts the head."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .. import buckets
from ..history import LIFE, JobArchive, Life
from ..jobs import JobSummary
from ..ledger import LEDGER, Ledger
from ..messages import ClusterMetadata


class Recorder:
    """It does nothing for a cluster that has no place for its records."""

    def __init__(self) -> None:
        self._archives: dict[str, JobArchive] = {}
        self._buckets: dict[str, buckets.Bucket] = {}
        self._lives: dict[str, Life] = {}

    def save_life(self, ray_config: dict[str, Any], life: Life) -> None:
        url = ClusterMetadata.in_config(ray_config).records_url
        if url and self._lives.get(url) != life:
            self._open(url, ray_config).write_text(LIFE, life.model_dump_json())
            self._lives[url] = life

    def save_ledger(self, ray_config: dict[str, Any], ledger: Ledger) -> None:
        if url := ClusterMetadata.in_config(ray_config).records_url:
            self._open(url, ray_config).write_text(LEDGER, ledger.model_dump_json())

    def save_jobs(self, ray_config: dict[str, Any], jobs: Iterable[JobSummary], rays_logs: Path) -> None:
        if url := ClusterMetadata.in_config(ray_config).jobs_url:
            if url not in self._archives:
                self._archives[url] = JobArchive(self._open(url, ray_config))
            self._archives[url].save(jobs, rays_logs)

    def _open(self, url: str, ray_config: dict[str, Any]) -> buckets.Bucket:
        if url not in self._buckets:
            self._buckets[url] = buckets.as_this_node(url, ray_config["provider"].get("region", ""))
        return self._buckets[url]
