config:
  aws:region: us-west-2
  rayform:spec: ray_configs/tokenize.yaml
