#!/usr/bin/env bash
# run-setup.sh COMMAND...: runs the user's commands in order, each once on this node and in a shell of its own.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

cd
number=0
for command in "$@"; do
    number=$((number + 1))
    [[ ! -e $STATE/setup-$number-done ]] || continue
    # Into a file, not a pipe, which a daemon that the command starts would hold open.
    bash -eo pipefail -c "$command" >"$STATE/setup-$number.log" 2>&1 </dev/null ||
        fail "the setup command \`${command:0:120}\` exited with $?: $(tail -c 500 "$STATE/setup-$number.log")"
    cat "$STATE/setup-$number.log"
    touch "$STATE/setup-$number-done"
done
