name: ray
slurm: {nodes: 2, cpus: 4, time: 1h}
storage: true
