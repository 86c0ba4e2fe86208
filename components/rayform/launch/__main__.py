"""`python -m rayform.launch STEP`, with the request on standard input and the secrets in the environment."""

import os
import sys
import threading
import time

from rayform.launch.down import claim, down, revise
from rayform.launch.errors import LaunchError
from rayform.launch.gate import gate
from rayform.launch.look import look
from rayform.launch.request import LAUNCH_VARIABLE, SECRETS_VARIABLE, Request, Secrets
from rayform.launch.up import up


def run(step: str, request: Request, secrets: Secrets) -> str | None:
    """Returns what Pulumi saves as the command's output."""
    if step == "gate":
        # Pulumi hands the last output back, which is how a gate knows where the old cluster is.
        previous = os.environ.pop("PULUMI_COMMAND_STDOUT", "")
        gate(request, secrets, Request.model_validate_json(previous) if previous else None)
        return request.model_dump_json()
    if step == "look":
        return look(request, secrets).model_dump_json()
    if step == "up":
        return up(request, secrets, os.environ[LAUNCH_VARIABLE])
    return {"claim": claim, "revise": revise, "down": down}[step](request, secrets)


def _exit_when_orphaned(parent: int) -> None:
    """Once Pulumi has been killed, a launch that went on could race the user's next destroy."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_when_orphaned, args=[os.getppid()], daemon=True).start()
    request = Request.model_validate_json(sys.stdin.read())
    # Popped, so that no child process inherits them.
    secrets = Secrets.model_validate_json(os.environ.pop(SECRETS_VARIABLE))
    try:
        print(run(sys.argv[1], request, secrets) or "", end="")
    except LaunchError as error:
        sys.exit(f"rayform: {error}")
