#!/usr/bin/env bash
# Gives Ray's running container the machine's mounts that it was not started with.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

for record in "$STATE"/mounts/*; do
    [[ -e $record ]] || continue
    path=$(head -n 1 "$record")
    pid=$(docker inspect --type container -f '{{.State.Pid}}' ray 2>/dev/null) || exit 0
    ((pid == 0)) || attempt "mounting $path in the container" \
        as_root python3 -I "$(dirname "$0")/rayform_node/bind_into.py" "$pid" "$path"
done
