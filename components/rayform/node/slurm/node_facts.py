"""What Slurm gave this node, and the environment that Ray needs on it."""

from __future__ import annotations

import os
import random
import shutil
import socket
from collections.abc import Iterable, Mapping
from pathlib import Path

_OBJECT_STORE_SHARE = 0.3
_OBJECT_STORE_MAX = 200 * 10**9
_TORCH_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
_RESERVATIONS: list[socket.socket] = []


def resource_options(environment: Mapping[str, str]) -> list[str]:
    """Options that limit Ray to the allocation. It would claim the whole node, and be killed for its memory."""
    cpus = int(environment["SLURM_CPUS_ON_NODE"])
    options = [f"--num-cpus={cpus}", f"--num-gpus={int(environment.get('SLURM_GPUS_ON_NODE', 0))}"]
    mib = int(environment.get("SLURM_MEM_PER_NODE") or int(environment.get("SLURM_MEM_PER_CPU", 0)) * cpus)
    if mib:
        store = int(min(mib * 2**20 * _OBJECT_STORE_SHARE, _OBJECT_STORE_MAX, shutil.disk_usage("/dev/shm").free * 0.9))
        options += [f"--object-store-memory={store}", f"--memory={mib * 2**20 - store}"]
    return options


def with_one_gpu_variable(environment: Mapping[str, str], amd: bool) -> dict[str, str]:
    """Drops the other vendors' GPU variables. Slurm sets all, Ray narrows only its own, and verl refuses two."""
    others = ("ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "CUDA_VISIBLE_DEVICES" if amd else "HIP_VISIBLE_DEVICES")
    kept = {name: value for name, value in environment.items() if name not in others}
    if amd and "ROCR_VISIBLE_DEVICES" in environment:
        kept["HIP_VISIBLE_DEVICES"] = environment["ROCR_VISIBLE_DEVICES"]
    return kept


def without_torch_ranks(environment: Mapping[str, str]) -> dict[str, str]:
    """Drops the rank that pyxis and enroot give each task in a PyTorch image. All Ray workers would inherit it."""
    ranks = _TORCH_VARIABLES if "PYTORCH_VERSION" in environment else ()
    return {name: value for name, value in environment.items() if name not in ranks}


def has_amd_gpus() -> bool:
    return Path("/dev/kfd").exists() and not Path("/dev/nvidiactl").exists()


def past_proxies(environment: Mapping[str, str], hosts: Iterable[str]) -> dict[str, str]:
    """Adds the hosts to no_proxy. Downloads keep the site's proxy; the cluster's own traffic does not."""
    existing = [environment.get(name, "") for name in ("no_proxy", "NO_PROXY")]
    listed = ",".join(dict.fromkeys(filter(None, [*existing, "localhost", "127.0.0.1", *hosts])))
    return {"no_proxy": listed, "NO_PROXY": listed}


def address(interface: str | None, addresses: Mapping[str, list[str]]) -> str:
    """Picks the address for Ray's traffic. `addresses` holds each interface's IPv4 addresses."""
    if interface:
        if not addresses.get(interface):
            known = ", ".join(name for name, own in addresses.items() if own)
            raise ValueError(f"there is no interface {interface} with an address; there are {known}")
        return addresses[interface][0]
    own = [each for listed in addresses.values() for each in listed if not each.startswith("127.")]
    try:
        named = socket.gethostbyname(socket.gethostname())
    except OSError:
        named = ""
    return named if named in own else next(iter(own), "127.0.0.1")


def reserve_port() -> int:
    """A free port, below those that the kernel hands out, which no other job of ours will pick."""
    while True:
        port, marker = random.SystemRandom().randrange(20_000, 32_768), socket.socket(socket.AF_UNIX)
        try:
            marker.bind(f"\0rayform-port-{port}")
            socket.create_server(("", port)).close()
        except OSError:
            marker.close()
        else:
            _RESERVATIONS.append(marker)
            return port


def rank() -> int:
    return int(os.environ["SLURM_NODEID"])
