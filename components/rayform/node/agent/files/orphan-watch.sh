#!/bin/sh
# orphan-watch.sh CLOUD: ends a machine that nobody has begun to set up in 45 minutes.

minutes=0
while [ "$minutes" -lt 45 ]; do
    sleep 60
    if pgrep -x raylet >/dev/null; then minutes=0; else minutes=$((minutes + 1)); fi
done
exec sh "${0%/*}/end-node.sh" "$1"
