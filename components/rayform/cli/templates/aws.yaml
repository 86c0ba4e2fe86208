name: ray
aws: {region: us-west-2}
head: {machine: t3.large, disk_gb: 30}
workers:
  cpu: {machine: m6i.large, max: 2, disk_gb: 30}
storage: true
