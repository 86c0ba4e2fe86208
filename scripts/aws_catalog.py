"""Regenerates components/rayform/aws/machines.csv: `.venv/bin/python scripts/aws_catalog.py [REGION...]`.

With regions it asks EC2, using your credentials. With none it reads moto's copy of EC2's answers.
"""

import gzip
import json
import sys
from importlib.resources import files
from typing import Any

import boto3

from rayform.aws.catalog import CATALOG
from rayform.core.machines import Machine, write_catalog


def described(regions: list[str]) -> dict[str, Any]:
    if not regions:
        data = files("moto.ec2") / "resources" / "instance_types.json.gz"
        return dict(json.loads(gzip.decompress(data.read_bytes())))
    return {
        each["InstanceType"]: each
        for region in regions
        for page in boto3.client("ec2", region).get_paginator("describe_instance_types").paginate()
        for each in page["InstanceTypes"]
    }


def machine(description: dict[str, Any]) -> Machine:
    gpus = [gpu for gpu in description.get("GpuInfo", {}).get("Gpus", []) if gpu["Manufacturer"] == "NVIDIA"]
    return Machine(
        name=description["InstanceType"],
        cpus=description["VCpuInfo"]["DefaultVCpus"],
        memory_mib=description["MemoryInfo"]["SizeInMiB"],
        architecture=description["ProcessorInfo"]["SupportedArchitectures"][-1],
        # A share of a GPU has a count of 0, but the node sees one device.
        gpus=sum(gpu["Count"] or 1 for gpu in gpus),
        gpu_model=gpus[0]["Name"] if gpus else "",
        scratch_gb=description.get("InstanceStorageInfo", {}).get("TotalSizeInGB", 0),
        efa_interfaces=description["NetworkInfo"].get("EfaInfo", {}).get("MaximumEfaInterfaces", 0),
        network_cards=description["NetworkInfo"]["MaximumNetworkCards"],
    )


if __name__ == "__main__":
    write_catalog(CATALOG, map(machine, described(sys.argv[1:]).values()))
