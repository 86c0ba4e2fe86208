"""What Ray needs to be told when several of its nodes share one machine."""

from ray._private import ray_constants


def keep_runtime_envs_apart(node: str) -> None:
    """Each node that first sees a job unpacks its working folder anew, which would remove it under the others."""
    ray_constants.DEFAULT_RUNTIME_ENV_DIR_NAME = f"runtime_resources_{node}"
