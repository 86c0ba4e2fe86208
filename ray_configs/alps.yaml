# Ray on two GH200 nodes of CSCS Alps, in NGC's PyTorch container. Put in your own account.
#   export CE_IMAGES=$SCRATCH/ce-images
#   rayform slurm build-image ray_configs/alps.yaml
#   rayform slurm shell ray_configs/alps.yaml
name: alps
slurm:
  account: my-account
  partition: normal
  time: 1h
  nodes: 2
  gpus: 4
  cpus: 288
  interface: hsn0
  folder: ${SCRATCH}/rayform
  container:
    engine: cscs
    image: ${CE_IMAGES}/ngc-pytorch-ray.sqsh
    dockerfile: examples/alps/Dockerfile
    mounts: ["${SCRATCH}"]
    workdir: ${SCRATCH}
    annotations:
      com.hooks.aws_ofi_nccl.enabled: true
      com.hooks.aws_ofi_nccl.variant: cuda-dl
storage: true
software:
  env: {CUDA_CACHE_DISABLE: 1, MPICH_GPU_SUPPORT_ENABLED: 0}
