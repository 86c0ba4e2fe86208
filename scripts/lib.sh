# shellcheck shell=bash
# Shared by the scripts in this folder and by the rig's installer.

# Large downloads live outside the checkout, so that every clone shares them.
export CACHE="${XDG_CACHE_HOME:-$HOME/.cache}/rayform"

say() { echo "==> $*" >&2; }

die() {
    echo "error: $*" >&2
    exit 1
}

debian_packages() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    say "Installing $*"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# conda_create FOLDER PACKAGE...
conda_create() {
    local client folder=$1
    shift
    client=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    rm -rf "$folder"
    "$client" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@" >&2
}

# Runs the named functions at the same time, each with an empty $LANE_FOLDER, and prints their output in order.
side_by_side() {
    local folder lane pids=() status=0
    folder=$(mktemp -d)
    say "Running side by side: $*"
    for lane; do
        LANE_FOLDER=$folder/${#pids[@]} "$lane" >"$folder/$lane.log" 2>&1 &
        pids+=($!)
    done
    for lane; do
        wait "${pids[0]}" || status=$?
        pids=("${pids[@]:1}")
        say "$lane"
        cat "$folder/$lane.log"
    done
    rm -rf "$folder"
    return "$status"
}
