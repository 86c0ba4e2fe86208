# verl with vLLM on CSCS Alps, installed editable in a venv on top of the container. From a clone under $SCRATCH:
#   rayform slurm build-image ray_configs/alps-verl.yaml
#   rayform slurm shell ray_configs/alps-verl.yaml -- bash $PWD/examples/alps/gsm8k.sh
name: verl
slurm:
  account: my-account
  partition: normal
  time: 4h
  nodes: 2
  gpus: 4
  cpus: 288
  interface: hsn0
  folder: ${SCRATCH}/rayform
  container:
    engine: cscs
    image: ${CE_IMAGES}/ngc-vllm-ray.sqsh
    dockerfile: examples/alps/Dockerfile.verl
    mounts: ["${SCRATCH}"]
    workdir: ${SCRATCH}
    annotations:
      com.hooks.aws_ofi_nccl.enabled: true
      com.hooks.aws_ofi_nccl.variant: cuda-dl
  venv:
    path: ${SCRATCH}/verl-venv
    setup:
      - test -d verl || git clone --branch v0.9.0 https://github.com/verl-project/verl
      - pip install --editable ./verl
storage: true
software:
  env: {CUDA_CACHE_DISABLE: 1, MPICH_GPU_SUPPORT_ENABLED: 0}
