#!/usr/bin/env bash
# check.sh MOUNT...: keeps a wrong node from joining. It runs where Ray will, inside the container if there is one.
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

tpus=$(cat "$STATE/tpus" 2>/dev/null) || tpus=0
if ((tpus > 0)); then
    found=$(find /dev -maxdepth 2 \( -path '/dev/vfio/[0-9]*' -o -path '/dev/accel[0-9]*' \) 2>/dev/null | wc -l) || true
    ((found >= tpus)) || fail "the machine type has $tpus TPU chip(s), but $found are visible where Ray runs"
fi

efa=$(cat "$STATE/efa" 2>/dev/null) || efa=0
if ((efa > 0)); then
    fix="the image needs AWS's EFA installer, run in a container with --skip-kmod --skip-limit-conf --no-verify"
    listing=$(PATH=/opt/amazon/efa/bin:$PATH fi_info -p efa -t FI_EP_RDM 2>&1) || fail "EFA does not work: $listing; $fix"
    found=$(grep 'domain:' <<<"$listing" | sort -u | wc -l) || true
    ((found >= efa)) || fail "the machine has $efa EFA interface(s), but $found work where Ray runs"
    IFS=: read -ra folders <<<"${LD_LIBRARY_PATH:-}"
    libraries=$(/sbin/ldconfig -p; ((${#folders[@]} == 0)) || ls "${folders[@]}" 2>/dev/null) || true
    ((gpus == 0)) || [[ $libraries == *libnccl-net* ]] ||
        fail "NCCL would use TCP, as aws-ofi-nccl's libnccl-net.so is not on the library path; $fix"
fi

for path; do
    # In a container, a folder of the root disk is a mount too, so its kind counts.
    kind=
    while read -r _ place type _; do
        [[ $place != "$path" ]] || kind=$type
    done </proc/self/mounts
    if [[ ! $kind =~ ^(fuse|nfs|lustre) ]] || ! stat --file-system "$path" >/dev/null; then
        fail "nothing is mounted at $path, so what is written there would stay on this node"
    fi
done
