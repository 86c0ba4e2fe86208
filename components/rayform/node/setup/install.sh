#!/usr/bin/env bash
# install.sh NAME: installs a set of packages at the versions that the head pinned.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

[[ ! -e $STATE/packages-done ]] || exit 0
set_=$PINS/$1 pins=$PINS/$1.lock
install=(uv pip install --python "$(command -v python)" --break-system-packages --requirements "$set_.in")

# An image's own packages, such as its PyTorch, stay wherever they meet the requirements.
unpin_what_the_image_has() {
    local plan
    plan=$("${install[@]}" --dry-run --color never 2>&1) || fail "resolving the Python packages failed: $plan"
    pins=$STATE/image.lock
    uv pip freeze --quiet --python "$(command -v python)" | sed 's/[= ].*//' | tr 'A-Z_.' 'a-z--' |
        { grep -vxFf <(sed -n 's/^ - \([^= ]*\).*/\1/p' <<<"$plan") || true; } >"$STATE/image.kept"
    { grep -vf <(sed 's/.*/^&==/' "$STATE/image.kept") "$set_.lock" || true; } >"$pins"
}

if [[ -z ${VIRTUAL_ENV:-} || $VIRTUAL_ENV != "$STATE/venv" ]]; then
    found=$(ray_version) || true
    [[ ${found:-$RAYFORM_RAY} == "$RAYFORM_RAY" ]] || fail "the image has Ray $found, but the cluster needs $RAYFORM_RAY"
    unpin_what_the_image_has
fi
attempt "installing the Python packages" retry "${install[@]}" --quiet --constraints "$pins" --constraints "$set_.constraints"
touch "$STATE/packages-done"
