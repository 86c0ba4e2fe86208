"""Regenerates components/rayform/gcp/prices.csv: `.venv/bin/python scripts/gcp_prices.py [pricing.yml]`.

The prices come from the Google Cloud Pricing and Cost Calculator, which is built from Google's catalog every week.
With no argument its newest file is downloaded. The notice beside the table is written too.
"""

import csv
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import requests
import yaml

from rayform.gcp.prices import TABLE

URL = "https://raw.githubusercontent.com/Cyclenerd/google-cloud-pricing-cost-calculator/master/pricing.yml"
DISKS = {"hdd": "pd-standard", "balanced": "pd-balanced", "ssd": "pd-ssd", "local": "local-ssd"}


def cells(costs: dict[str, dict[str, float]], period: str) -> dict[str, str]:
    """Machines are taken by the hour, as their monthly prices have discounts for sustained use in them."""
    return {
        region: " ".join(f"{cost[key]:.5g}" for key in (period, f"{period}_spot") if cost.get(key))
        for region, cost in costs.items()
        if cost.get(period)
    }


def write_table(source: dict[str, Any], table: Path) -> None:
    rows = {name: cells(each.get("cost", {}), "hour") for name, each in source["compute"]["instance"].items()}
    regions = sorted({region for row in rows.values() for region in row})
    rows |= {name: cells(source["compute"]["storage"][key]["cost"], "month") for key, name in DISKS.items()}
    about = source["about"]
    dated = datetime.fromtimestamp(about["timestamp"], UTC).date()
    with table.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([dated, *regions])
        writer.writerows([name, *(row.get(each, "") for each in regions)] for name, row in sorted(rows.items()) if row)
    table.with_suffix(".NOTICE").write_text(
        f"{table.name} is an extract of pricing.yml of {dated}, from {about['url']}.\n"
        "It keeps the prices of machines and disks, rounded to five digits. That file has this notice:\n\n"
        f"{about['copyright'].strip()}\n"
    )


def download() -> bytes:
    answer = requests.get(URL, timeout=60)
    answer.raise_for_status()
    return answer.content


if __name__ == "__main__":
    write_table(yaml.safe_load(Path(sys.argv[1]).read_bytes() if sys.argv[1:] else download()), TABLE)
