#!/usr/bin/env bash
# Keeps a wrong node from joining. It runs where Ray will, inside the container if there is one.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

[[ -e $STATE/set-up ]] || fail "this node's set-up did not finish"

found=$(ray_version) || found="none"
[[ $found == "$RAYFORM_RAY" ]] || fail "this node has Ray $found, but the cluster needs $RAYFORM_RAY"

found=$(python_version) wanted=${RAYFORM_PYTHON_VERSION:-}
[[ -z $wanted || $found == "$wanted" ]] || fail "this node has Python $found, but the cluster needs $wanted"

gpus=$(cat "$STATE/gpus" 2>/dev/null) || gpus=0
if ((gpus > 0)); then
    listing=$(nvidia-smi -L 2>&1) || true
    found=$(grep -c '^GPU ' <<<"$listing") || true
    ((found >= gpus)) ||
        fail "the machine type has $gpus GPU(s), but $found are visible where Ray runs (nvidia-smi: $listing)"
fi
