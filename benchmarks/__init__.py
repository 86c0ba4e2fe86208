"""What `benchmarks/run` measures."""
