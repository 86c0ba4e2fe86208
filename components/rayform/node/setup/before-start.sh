# shellcheck shell=bash
# Sourced by the shell that then runs `ray start`.

# shellcheck source=/dev/null
. ~/.rayform/env.sh
[[ $(ulimit -Sn) != unlimited ]] && (($(ulimit -Sn) < 65536)) && { ulimit -Sn 65536 || ulimit -Sn hard; } 2>/dev/null
mkdir -p "$RAYFORM_SCRATCH/ray-spill"
if [[ -e ~/.rayform/started ]]; then
    # The autoscaler can take a finished set-up for a failed one and run it again. A restart would kill tasks.
    if [[ $RAYFORM_GROUP != head ]] && python -B ~/.rayform-node/has_joined.py 2>/dev/null; then exit 0; fi
    touch ~/.rayform/starting # Or the supervisor would take this stop for a crash.
    ray stop --force
else
    touch ~/.rayform/starting ~/.rayform/started # `shutdown.after` counts from the second.
fi
[[ ! -e ~/.rayform/tpus ]] || export TPU_NAME=${TPU_NAME:-$HOSTNAME} # Ray names the slice after it.
export RAYFORM_DAEMON=1
# The raylet's first try to reach its object store comes too early, and by default the next is a second later.
if [[ -z ${RAY_raylet_client_connect_timeout_milliseconds:-}${RAY_raylet_client_num_connect_attempts:-} ]]; then
    export RAY_raylet_client_connect_timeout_milliseconds=50 RAY_raylet_client_num_connect_attempts=200
fi
# Ray runs from a venv of its own, from which it can start workers in any environment.
if [[ -n ${RAYFORM_RAYS_VENV:-} ]]; then
    ray() { "$RAYFORM_RAYS_VENV/bin/python" "$RAYFORM_RAYS_VENV/command/main.py" "$@"; }
fi
