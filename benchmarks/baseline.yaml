# What a careful person writes by hand for the cluster of cluster.py. Ray's settings are its defaults, except where those
# would leave stopped machines behind, install a nightly build, or run the set-up twice.
cluster_name: ${cluster}
max_workers: 4
provider: {type: aws, region: us-west-2, cache_stopped_nodes: false}
auth: {ssh_user: ubuntu, ssh_private_key: "${key_file}"}
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config: &machine
      InstanceType: m6i.large
      ImageId: ${ami}
      KeyName: ${key_name}
      SubnetIds: ["${subnet}"]
      SecurityGroupIds: ["${security_group}"]
      IamInstanceProfile: {Arn: "${head_profile}"}
  main:
    min_workers: ${minimum}
    max_workers: 3
    resources: {}
    node_config: &worker
      <<: *machine
      IamInstanceProfile: {Arn: "${worker_profile}"}
  burst:
    max_workers: 1
    resources: {burst: 1}
    node_config: *worker
setup_commands: []
head_setup_commands: &setup
  - test -d ~/venv || (${python} -m venv ~/venv && echo 'export PATH=~/venv/bin:$PATH' >> ~/.bashrc)
  - pip install 'ray[default]==${ray}' boto3 ${packages}
worker_setup_commands: *setup
