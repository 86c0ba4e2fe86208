#!/usr/bin/env bash
# build-image.sh DOCKERFILE OUTPUT RAY_VERSION: runs in one job, as podman's store does not outlive it.
set -euo pipefail
dockerfile=$1 output=$2 tag="localhost/rayform-build:$SLURM_JOB_ID"

mkdir -p "$(dirname "$output")"
# Under another name first, so that a running job keeps its image and a failed build harms nothing.
draft="$output.$SLURM_JOB_ID.draft"
trap 'rm -f "$draft"' EXIT

podman build --network=host --build-arg "RAY_VERSION=$3" --tag "$tag" --file "$dockerfile" "$(dirname "$dockerfile")"
enroot import -x mount -o "$draft" "podman://$tag"
mv "$draft" "$output"
echo "Wrote $output"
