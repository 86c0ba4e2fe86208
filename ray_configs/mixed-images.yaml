# Features on CPUs and training on GPUs, each in its own private image. Put in your own images.
# Both must hold the cluster's Ray, or none, and the same Python to the patch.
name: mixed
aws:
  region: us-east-2
  zones: [us-east-2a, us-east-2b, us-east-2c]
head:
  machine: t3.medium
  disk_gb: 150
workers:
  features:
    machine: c5.4xlarge
    spot: {max_price: 0.3}
    max: 10
  training:
    machine: g4dn.xlarge
    spot: true
    max: 10
    image: 123456789012.dkr.ecr.us-east-2.amazonaws.com/train-image:1
software:
  image: 123456789012.dkr.ecr.us-east-2.amazonaws.com/feat-image:1
storage: true
