# shellcheck shell=bash
# Sourced by the shell that then runs `ray start`.

# shellcheck source=/dev/null
. ~/.rayform/env.sh
ulimit -n 65536 2>/dev/null || ulimit -n "$(ulimit -Hn)"
[[ ! -e ~/.rayform/started ]] || ray stop --force
touch ~/.rayform/started
