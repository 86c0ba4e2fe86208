# shellcheck shell=bash
# Shared by the scripts that run on a node.
set -euo pipefail

export SENT="$HOME/.rayform-node" STATE="$HOME/.rayform" UV=/opt/rayform/uv
mkdir -p "$STATE"

as_root() {
    if ((EUID == 0)); then "$@"; else sudo -n "$@"; fi
}

# For steps that need the network, which may not be up in a node's first seconds.
retry() {
    local pause
    for pause in 2 8; do
        "$@" && return
        sleep "$pause"
    done
    "$@"
}
