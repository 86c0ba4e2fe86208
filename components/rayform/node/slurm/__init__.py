"""What runs on each node of a Slurm job. Until Ray is found, it needs only the standard library."""
