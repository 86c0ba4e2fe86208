"""`python -m rayform.launch STEP`, with the request on standard input and the secrets in the environment."""

import os
import sys

from rayform.launch.down import claim, down, revise
from rayform.launch.errors import LaunchError
from rayform.launch.request import SECRETS_VARIABLE, Request, Secrets
from rayform.launch.up import up

STEPS = {"claim": claim, "revise": revise, "up": up, "down": down}

if __name__ == "__main__":
    request = Request.model_validate_json(sys.stdin.read())
    # Popped, so that no child process inherits them.
    secrets = Secrets.model_validate_json(os.environ.pop(SECRETS_VARIABLE))
    try:
        print(STEPS[sys.argv[1]](request, secrets) or "", end="")
    except LaunchError as error:
        sys.exit(f"rayform: {error}")
