class LaunchError(Exception):
    """A failure whose message tells the user the cause and the mend."""
