# shellcheck shell=bash
# Sourced by the shell that then runs `ray start`.

# shellcheck source=/dev/null
. ~/.rayform/env.sh
[[ $(ulimit -Sn) != unlimited ]] && (($(ulimit -Sn) < 65536)) && { ulimit -Sn 65536 || ulimit -Sn hard; } 2>/dev/null
mkdir -p "$RAYFORM_SCRATCH/ray-spill"
[[ ! -e ~/.rayform/started ]] || ray stop --force
touch ~/.rayform/started
