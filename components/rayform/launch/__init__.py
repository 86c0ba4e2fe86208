"""What the command resource runs: up, readiness, down and sweep. No Pulumi."""
