"""What runs on the head beside Ray: the supervisor, and the commands that the launcher sends."""
