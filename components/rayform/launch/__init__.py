"""What the command resources run: the check for running work, `ray up`, and teardown. No Pulumi."""
