"""The versions that nodes get."""

from importlib.metadata import version

DEFAULT_PYTHON = "3.11"


def launcher_ray_version() -> str:
    """The Ray that is installed beside rayform. Every node gets the same one."""
    return version("ray")
