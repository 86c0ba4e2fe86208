#!/usr/bin/env bash
# shared-memory.sh MIB: makes /dev/shm at least this large. By default it has half of the memory.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

(($(df --block-size=1M --output=size /dev/shm | tail -n 1) >= $1)) ||
    attempt "enlarging /dev/shm for the object store" as_root mount -o "remount,size=$1M" /dev/shm
