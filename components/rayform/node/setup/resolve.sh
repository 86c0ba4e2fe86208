#!/usr/bin/env bash
# resolve.sh NAME ARCHITECTURE PACKAGE...: on the head, pins a set of packages once for the cluster's life.
# A PACKAGE is a requirement, or file:ID for a requirements file that the launcher sent.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

set_=$PINS/$1 architecture=$2
[[ ! -f $set_.lock ]] || exit 0
trap release_pins EXIT
mkdir -p "$PINS"

: >"$set_.constraints"
for package in "${@:3}"; do
    if [[ $package == file:* ]]; then
        cat "$SENT/requirements/${package#file:}.txt"
        cat "$SENT/requirements/${package#file:}.constraints" >>"$set_.constraints"
    else
        printf '%s\n' "$package"
    fi
done >"$set_.in"

# uv prefers the versions already in its output file, so groups share the head's wherever they can.
cp "$PINS/head.lock" "$set_.draft" 2>/dev/null || : >"$set_.draft"
platform=()
[[ -z ${RAYFORM_FOR_PYTHON:-} ]] || platform=(--python-version "$RAYFORM_FOR_PYTHON") # In a trial for a new image.
[[ $architecture == "$(uname -m)" ]] || platform+=(--python-platform "$architecture-manylinux_2_35")
attempt "resolving the Python packages" retry uv pip compile --quiet --no-header --no-annotate \
    --python "$(command -v python)" "${platform[@]}" --constraints "$set_.constraints" --output-file "$set_.draft" "$set_.in"
[[ -f $PINS/head.lock ]] || write_file "$PINS/head.lock" <"$set_.draft"
mv "$set_.draft" "$set_.lock"
