"""The spec's key for each one that people know from Ray's cluster files."""

_INSTEAD = {
    "name": "cluster_name",
    "aws or gcp": "provider",
    "workers": "available_node_types worker_nodes",
    "head": "head_node head_node_type",
    "min, in a worker group": "min_workers",
    "max, in a worker group": "max_workers",
    "machine": "InstanceType machineType instance_type machine_type",
    "ami": "ImageId image_id",
    "vm_image": "sourceImage",
    "gpu": "guestAccelerators",
    "spot": "InstanceMarketOptions preemptible",
    "disk_gb": "BlockDeviceMappings VolumeSize diskSizeGb",
    "object_store_gb": "object_store_memory",
    "setup, in software or in a group": "setup_commands head_setup_commands worker_setup_commands",
    "host_setup, in software or in a group": "initialization_commands",
    "image, in software or in a group": "docker head_image worker_image",
    "files": "file_mounts",
    "exclude, in an entry of files": "rsync_exclude",
    "idle_timeout, with a unit such as 5m": "idle_timeout_minutes",
    "zones on AWS, and zone on GCP": "availability_zone",
    "project": "project_id",
    "network.subnets": "SubnetIds",
    "identity": "IamInstanceProfile serviceAccounts",
    "ssh_user, in aws or gcp": "auth",
    "env": "env_vars",
}
_NOT_NEEDED = ("head_start_ray_commands", "worker_start_ray_commands", "upscaling_speed", "cache_stopped_nodes")


def hint_for(key: str) -> str:
    if key in _NOT_NEEDED:
        return "that is Ray's key, and rayform sees to it; remove it"
    return next(
        (f"that is Ray's name; a spec has {ours}" for ours, keys in _INSTEAD.items() if key in keys.split()), ""
    )
