# Up to two spot T4 workers on GCP. Put in your own project.
name: gpu
gcp:
  project: my-project
  zone: us-east1-c
head:
  machine: n1-standard-16
workers:
  t4:
    machine: n1-standard-8
    gpu: {type: nvidia-tesla-t4, count: 1}
    spot: true
    max: 2
software:
  pip: ["ray[data]", tiktoken]
storage: true
