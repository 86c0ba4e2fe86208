"""With the arguments CONFIG RESULT, writes the hash by which `ray up` decides whether to replace the head."""

import sys
from pathlib import Path

import yaml
from ray.autoscaler._private.util import hash_launch_conf
from ray.autoscaler.sdk import bootstrap_config

if __name__ == "__main__":
    config = bootstrap_config(yaml.safe_load(Path(sys.argv[1]).read_text()))
    head = config.get("head_node", {}) | config["available_node_types"][config["head_node_type"]]["node_config"]
    Path(sys.argv[2]).write_text(hash_launch_conf(head, config["auth"]))
