"""`python -m rayform.launch STEP`, with the request on standard input and the secrets in the environment.

Stacks have this command line and the names of its steps in their state.
"""

import os

from rayform.launch.process import run_step
from rayform.launch.request import (
    LAST_OUTPUT_VARIABLE,
    LAUNCH_VARIABLE,
    PREVIEW_VARIABLE,
    SECRETS_VARIABLE,
    LaunchRequest,
    Request,
    Secrets,
)
from rayform.launch.teardown import new_revision, reserve_name, tear_down
from rayform.targets import open_fleet


def run(step: str, text: str, secrets: Secrets) -> str | None:
    """Each step is a process of its own, so it imports only what it needs."""
    memory = os.environ.pop(LAST_OUTPUT_VARIABLE, "")
    if step == "down":
        tear_down(text, secrets, open_fleet)
        return None
    if step == "gate":
        from rayform.launch.gate import check_before_update

        return check_before_update(Request.model_validate_json(text), secrets, memory, open_fleet)
    if step == "drift":
        from rayform.launch.drift import check_drift

        is_preview = bool(os.environ.get(PREVIEW_VARIABLE))
        return check_drift(Request.model_validate_json(text), secrets, open_fleet, is_preview).model_dump_json()
    request = LaunchRequest.model_validate_json(text)
    if step == "revise":
        return new_revision(request, secrets)
    if step == "claim":
        return reserve_name(request, secrets, open_fleet(request, secrets))
    if step == "up":
        from rayform.launch.up import up

        return up(request, secrets, open_fleet(request, secrets), os.environ[LAUNCH_VARIABLE], memory)
    raise ValueError(f"there is no step {step!r}")


if __name__ == "__main__":
    # Popped, so that no child process inherits them.
    secrets = Secrets.model_validate_json(os.environ.pop(SECRETS_VARIABLE))
    run_step(lambda step, text: run(step, text, secrets))
