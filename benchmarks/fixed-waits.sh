#!/usr/bin/env bash
# fixed-waits.sh COMMAND...: starts Ray in an allocation with the waits of Ray's Slurm template, then runs the command.
set -euo pipefail

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
on() { srun --overlap --nodes=1 --ntasks=1 --nodelist="$1" "${@:2}"; }
start=(ray start --block --num-cpus=2 --object-store-memory=200000000 --disable-usage-stats)
export RAY_AUTH_MODE=disabled

on "${nodes[0]}" "${start[@]}" --head --port=6379 &
sleep 30
for node in "${nodes[@]:1}"; do
    on "$node" "${start[@]}" --address="${nodes[0]}:6379" &
    sleep 5
done
on "${nodes[0]}" "$@"
scancel "$SLURM_JOB_ID"
