name: ray
aws: {region: us-west-2}
head: {machine: t3.large, disk_gb: 30}
workers:
  cpu: {machine: m6i.large, max: 2, disk_gb: 30}
storage: true
shutdown: {idle: 1h}   # An unused cluster ends itself, and the next `pulumi up` starts it again.
