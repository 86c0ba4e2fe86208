#!/bin/sh
# Runs at boot on a worker launched beside the head. If no head has begun to set it up in 45 minutes, it powers off.
systemd-run --quiet --on-active=45min sh -c '[ -e /opt/rayform/orphan-watch ] || shutdown -h now'
