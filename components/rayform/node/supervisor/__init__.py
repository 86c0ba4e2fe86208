"""What runs in Ray's environment: the supervisor, which the agent keeps alive, and the launcher's commands."""
