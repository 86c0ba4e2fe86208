#!/usr/bin/env bash
# environment.sh GROUP: writes the environment that Ray and every shell on this node get.
# shellcheck source=components/rayform/render/node/lib.sh
. "$(dirname "$0")/lib.sh"

{
    printf 'export RAYFORM_GROUP=%q\n' "$1"
    # shellcheck disable=SC2016
    printf 'export PATH=%q:"$PATH"\n' "$STATE/venv/bin"
} >"$STATE/env.sh"

# First, as Ubuntu's .bashrc returns early for `ssh host command`; last, to come before conda on the PATH.
hook='. ~/.rayform/env.sh'
if ! grep -qsxF "$hook" ~/.bashrc; then
    printf '%s\n' "$hook" "$(cat ~/.bashrc 2>/dev/null)" "$hook" >"$STATE/bashrc"
    mv "$STATE/bashrc" ~/.bashrc
fi
