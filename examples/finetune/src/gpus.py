"""Stands where your training code goes: it reports each GPU that the cluster has."""

import subprocess

import ray


@ray.remote(num_gpus=1)
def describe_gpu() -> str:
    return subprocess.check_output(["nvidia-smi", "-L"], text=True).strip()


ray.init()
for description in ray.get([describe_gpu.remote() for _ in range(int(ray.cluster_resources()["GPU"]))]):
    print(description)
