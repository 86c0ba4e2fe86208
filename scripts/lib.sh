# shellcheck shell=bash
# Shared by the scripts in this folder and by the rig's installer.

# Large downloads live outside the checkout, so that every clone shares them.
export CACHE="${XDG_CACHE_HOME:-$HOME/.cache}/rayform"

say() { echo "==> $*" >&2; }

die() {
    echo "error: $*" >&2
    exit 1
}

# conda_create FOLDER PACKAGE...
conda_create() {
    local client folder=$1
    shift
    client=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    rm -rf "$folder"
    "$client" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@" >&2
}
