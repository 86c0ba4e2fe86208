#!/bin/sh
# Docker runs this for `--gpus`, with the container's state on standard input.
exec /usr/bin/python3 -c '
import json, shutil, sys
root = json.load(open(json.load(sys.stdin)["bundle"] + "/config.json"))["root"]["path"]
shutil.copy("/usr/bin/nvidia-smi", root + "/usr/bin/")'
