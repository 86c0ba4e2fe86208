config:
  rayform:spec: ray_configs/local.yaml
