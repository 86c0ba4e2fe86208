# Fine-tune a language model on 2 to 8 spot GPUs, in Ray's GPU container.
name: finetune
aws:
  region: eu-west-2
head:
  machine: g4dn.xlarge
  disk_gb: 300
workers:
  gpu:
    machine: g4dn.xlarge
    spot: {max_price: 1.0}
    min: 2
    max: 8
    disk_gb: 300
software:
  python: "3.10"
  image: rayproject/ray:2.60.1-py310-cu128   # the last Ray with Python 3.10
  requirements: [examples/finetune/requirements.txt]
files:
  ~/src: examples/finetune/src
idle_timeout: 5m
storage: true
