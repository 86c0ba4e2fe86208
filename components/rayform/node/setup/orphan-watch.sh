#!/usr/bin/env bash
# Powers a worker off once Ray has not run on it for 45 minutes. The head's autoscaler would have removed
# it after 30, so the head is gone, and nothing else would stop the bill.

minutes=0
while ((minutes < 45)); do
    sleep 60
    if pgrep -x raylet >/dev/null; then minutes=0; else minutes=$((minutes + 1)); fi
done
shutdown -h now
