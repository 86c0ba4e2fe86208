# The smallest useful cluster on AWS: a small head, and workers that start when there is work.
name: ray
aws:
  region: us-west-2
head:
  machine: t3.large
  disk_gb: 30
workers:
  cpu: {machine: m6i.large, max: 2, disk_gb: 30}
shutdown: {idle: 30m, after: 12h}   # the next `pulumi up` starts it again
storage: true
