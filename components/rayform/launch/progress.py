import sys


def say(message: str) -> None:
    """Progress goes to standard error: standard output is the command's result, which Pulumi saves."""
    print(message, file=sys.stderr, flush=True)
