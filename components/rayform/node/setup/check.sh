#!/usr/bin/env bash
# Keeps a wrong node from joining. It runs where Ray will, inside the container if there is one.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

[[ -e $STATE/set-up ]] || fail "this node's set-up did not finish"

found=$(ray_version) || found="none"
[[ $found == "$RAYFORM_RAY" ]] || fail "this node has Ray $found, but the cluster needs $RAYFORM_RAY"

if [[ -f $PINS/python ]]; then
    found=$(python_version) wanted=$(<"$PINS/python")
    [[ $found == "$wanted" ]] || fail "this node has Python $found, but the cluster needs $wanted"
fi

if ((${RAYFORM_GPUS:-0} > 0)); then
    listing=$(nvidia-smi -L 2>&1) || true
    found=$(grep -c '^GPU ' <<<"$listing") || true
    ((found >= RAYFORM_GPUS)) ||
        fail "the machine type has $RAYFORM_GPUS GPU(s), but $found are visible where Ray runs (nvidia-smi: $listing)"
fi
