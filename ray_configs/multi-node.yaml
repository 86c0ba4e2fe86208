# Train on 16 H100s in two nodes that talk over EFA, with a dataset from S3 and checkpoints on a shared file system.
name: multi-node
aws:
  region: us-east-2
  network:
    private: true               # a machine with several EFA interfaces gets no public address
head:
  machine: m6i.2xlarge
workers:
  train:
    machine: p5.48xlarge
    fast_network: true
    # capacity_reservation: cr-0123456789abcdef0
    min: 2
    max: 2
    disk_gb: 500
software:
  pip: ["ray[data,train]", torch]
mounts:
  /data: s3://my-corpus/v2      # read-only
  /shared: {efs: new}           # destroy keeps it
shutdown:
  idle: 30m
