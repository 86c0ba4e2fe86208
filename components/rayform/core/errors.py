"""The error that reaches the user as a message, with no traceback."""


class LaunchError(Exception):
    """A failure whose message tells the user the cause and the fix."""
