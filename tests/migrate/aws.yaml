cluster_name: crawl
max_workers: 6
provider: {type: aws, region: us-east-2, availability_zone: us-east-2a, cache_stopped_nodes: false}
auth: {ssh_user: ubuntu}
head_node_type: boss
available_node_types:
  boss:
    resources: {}
    node_config: &node
      InstanceType: m6i.xlarge
      ImageId: ami-0123456789abcdef0
      SubnetIds: [subnet-0123456789abcdef0]
      IamInstanceProfile: {Name: crawlers}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 140}}]
  fetch:
    min_workers: 2
    max_workers: 6
    resources: {}
    node_config:
      <<: *node
      InstanceType: c6i.2xlarge
      InstanceMarketOptions: {MarketType: spot}
setup_commands:
  - pip install "ray[default]==2.61.0" pyarrow==21.0.0
  - mkdir -p ~/pages
  - touch ~/pages/ready
head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
