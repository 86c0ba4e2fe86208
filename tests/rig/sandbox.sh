#!/usr/bin/env bash
# Runs a command with network, PID and mount namespaces of its own: no route out, and no sight of
# other processes. When the command ends, everything that it started ends too.
set -euo pipefail

if [[ ${1:-} != --inside ]]; then
    exec unshare --net --pid --mount --uts --ipc --fork --mount-proc --kill-child tini -g -- "$0" --inside "$@"
fi
shift

ip link set lo up
mount -t tmpfs tmpfs /dev/shm
hostname localhost
echo "127.0.0.1 localhost" >/dev/shm/hosts
mount --bind /dev/shm/hosts /etc/hosts
unset "${!AWS_@}" "${!GOOGLE_@}" "${!CLOUDSDK_@}" "${!PULUMI_@}" "${!RAY_@}" {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
export RAYFORM_TEST_SANDBOX=1
exec "$@"
