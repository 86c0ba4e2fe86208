# The specs whose stacks record.py records. Between them they set every key of format 1.
aws: &aws
  name: train
  aws: {region: us-west-2, zones: [us-west-2a]}
  head: {machine: m6i.xlarge}
  workers: {cpu: {machine: c5.4xlarge, max: 4}}
aws-full:
  name: train
  aws:
    region: us-west-2
    zones: [us-west-2c, us-west-2b]
    network: {cidr: 10.9.0.0/16, private: true}
    ssh_from: [10.0.0.0/8]
    ssh_user: admin
    identity:
      policies: ["arn:aws:iam::aws:policy/a"]
      head_policies: ["arn:aws:iam::aws:policy/b"]
      worker_policies: ["arn:aws:iam::aws:policy/c"]
      permissions_boundary: arn:aws:iam::aws:policy/d
    image_revision: "2"
    tags: {team: ml}
  head: {machine: m6i.xlarge, run_tasks: true, spot: true, allow_spot: true, pip: [a], labels: {x: "y"}}
  workers:
    gpu:
      machine: [g5.xlarge, g4dn.xlarge]
      spot: {max_price: 1.5, fallback: true}
      min: 1
      max: 4
      disk_gb: 200
      placement_group: true
      object_store_gb: 2
      resources: {tokenizer: 1}
      node_config: {EbsOptimized: true}
      requirements: [requirements.txt]
      apt: [jq]
      env: {B: "2"}
      setup: [echo gpu]
      image: example.com/gpu:1
      run_options: [--ipc=host]
    own: {machine: c5.large, max: 1, ami: ami-0000000a, capacity_reservation: cr-0000000a}
  software:
    python: "3.12"
    index: https://example.com/simple
    secrets: [HF_TOKEN]
    pip: [b]
    requirements: [requirements.txt]
    apt: [git]
    env: {A: "1"}
    setup: [echo all]
    image: example.com/all:1
    run_options: [--init]
  buckets: {read: [corpus], write: [results/run-7]}
  files: {~/src: {source: requirements.txt, exclude: ["*.log"], gitignore: false}}
  idle_timeout: 9m
  shutdown: {idle: 1h, after: 1d}
  monitoring: true
  launch_timeout: 1h
  when_busy: wait
aws-own:
  <<: *aws
  aws:
    region: us-west-2
    network: {vpc: vpc-0000000a, subnets: [subnet-0000000b, subnet-0000000a]}
    identity: {head_profile: my-head, worker_profile: my-workers}
  monitoring: false
  launch: false
gcp: &gcp
  name: train
  gcp: {project: my-project, zone: us-east1-c}
  head: {machine: n2-standard-4}
  workers: {cpu: {machine: n1-standard-8, max: 4}}
gcp-full:
  name: train
  gcp:
    project: my-project
    zone: us-east1-c
    network: {cidr: 10.9.0.0/16, private: true}
    ssh_from: [10.0.0.0/8]
    ssh_user: admin
    identity: {roles: [roles/a], head_roles: [roles/b], worker_roles: [roles/c]}
    image_revision: "2"
    labels: {team: ml}
  head: {machine: n2-standard-4}
  workers:
    gpu: {machine: n1-standard-8, gpu: {type: T4, count: 2}, local_ssds: 1, spot: true, max: 4}
    family: {machine: n2-standard-8, placement_group: true, max: 1, vm_image: projects/my-project/global/images/family/a}
    fixed: {machine: n2-standard-8, max: 1, vm_image: projects/my-project/global/images/b}
  buckets: {read: [corpus], write: [results/run-7]}
  shutdown: {idle: 1h}
gcp-own:
  <<: *gcp
  gcp:
    project: my-project
    zone: us-east1-c
    network: {subnet: projects/host/regions/us-east1/subnetworks/ml, firewall: false}
    identity:
      head_account: head@my-project.iam.gserviceaccount.com
      worker_account: work@my-project.iam.gserviceaccount.com
      grant_images: false
local:
  name: train
  local: {}
  workers: {cpu: {max: 1, env: {A: "1"}}}
slurm:
  name: train
  slurm: {nodes: 2}
slurm-full:
  name: train
  slurm:
    nodes: 2
    time: 2h
    partition: gpu
    account: ml
    qos: high
    cpus: 8
    gpus: 4
    memory_gb: 64
    interface: hsn0
    modules: [cuda/12]
    sbatch: [--constraint=a]
    srun: [--mpi=pmix]
    container:
      {engine: cscs, image: /a.sqsh, mounts: [/data], workdir: /data, annotations: {a: b}, entrypoint: true, dockerfile: Dockerfile}
    venv: {path: /venv, setup: [echo venv]}
    folder: /shared/jobs
    temp_folder: /local
    ssh: alps
    queue_timeout: 1h
  software: {pip: [a], requirements: [requirements.txt], env: {A: "1"}, setup: [echo all]}
  monitoring: false
  launch_timeout: 1h
  when_busy: wait
