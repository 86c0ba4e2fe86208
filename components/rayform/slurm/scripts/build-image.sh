#!/usr/bin/env bash
# build-image.sh ENGINE DOCKERFILE OUTPUT [PODMAN_OPTION...]: runs in one job, as podman's store does not outlive it.
set -euo pipefail
engine=$1 dockerfile=$2 output=$3 tag="localhost/rayform-build:$SLURM_JOB_ID" store=""
shift 3

mkdir -p "$(dirname "$output")"
# Under another name first, so that a running job keeps its image and a failed build harms nothing.
draft="$output.$SLURM_JOB_ID.draft"

clean_up() {
    rm -f "$draft"
    # The layers' files belong to the user's subordinate ids.
    [[ -z $store ]] || podman unshare rm -rf "$store" || true
}
trap clean_up EXIT

# On Alps, podman's default store is in the home folder, where overlay mounts do not work.
own_config=${CONTAINERS_STORAGE_CONF:-${XDG_CONFIG_HOME:-$HOME/.config}/containers/storage.conf}
if [[ $engine == cscs && ! -e $own_config ]]; then
    store=$(mktemp -d /dev/shm/rayform-XXXXXX)
    export CONTAINERS_STORAGE_CONF=$store/storage.conf
    printf '[storage]\ndriver = "overlay"\nrunroot = "%s/run"\ngraphroot = "%s/root"\n' "$store" "$store" \
        >"$CONTAINERS_STORAGE_CONF"
fi

podman build --network=host "$@" --tag "$tag" --file "$dockerfile" "$(dirname "$dockerfile")"
# enroot ends with `docker rm`. Where there is no docker it exits with 127, after a good import and a bad one alike.
enroot import -x mount -o "$draft" "podman://$tag" || (($? == 127))
if ! unsquashfs -l "$draft" >/dev/null; then
    echo "rayform: enroot did not write a whole image, so $output was not changed" >&2
    exit 1
fi
mv "$draft" "$output"
echo "Wrote $output"
