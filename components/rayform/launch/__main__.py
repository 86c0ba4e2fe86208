"""`python -m rayform.launch STEP`, with the request on standard input and the secrets in the environment."""

import os

from rayform.launch.down import claim, down, revise
from rayform.launch.gate import gate
from rayform.launch.look import look
from rayform.launch.request import LAUNCH_VARIABLE, SECRETS_VARIABLE, Request, Secrets
from rayform.launch.step import run_step
from rayform.launch.up import up


def run(step: str, request: Request, secrets: Secrets) -> str | None:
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


if __name__ == "__main__":
    # Popped, so that no child process inherits them.
    secrets = Secrets.model_validate_json(os.environ.pop(SECRETS_VARIABLE))
    run_step(lambda step, text: run(step, Request.model_validate_json(text), secrets))
