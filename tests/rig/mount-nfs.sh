#!/usr/bin/env bash
# mount.nfs4 SOURCE PATH ...: the test kernel has no NFS client, so this shows a shared folder through FUSE. It first asks
# the rig whether EFS would have answered this machine.
set -euo pipefail
# shellcheck source=/dev/null
. /etc/environment
id=${1%%.*}
curl -fsS "$AWS_ENDPOINT_URL/rig/efs/$id" || { echo "mount.nfs4: Failed to resolve server ${1%%:*}" >&2 && exit 32; }
mkdir -p "/opt/shares/$id"
exec bindfs -o attr_timeout=0,entry_timeout=0,negative_timeout=0 "/opt/shares/$id" "$2"
