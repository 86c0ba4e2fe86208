"""The Slurm target: one job script, submitted by Pulumi or run by `rayform slurm shell`."""
