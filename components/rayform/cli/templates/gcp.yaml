name: ray
gcp: {project: <your project>, zone: us-east1-c}
head: {machine: e2-standard-2, disk_gb: 30}
workers:
  cpu: {machine: e2-standard-4, max: 2, disk_gb: 30}
storage: true
shutdown: {idle: 1h}   # An unused cluster ends itself, and the next `pulumi up` starts it again.
