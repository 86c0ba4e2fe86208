#!/usr/bin/env bash
# environment.sh GROUP NAME=VALUE...: writes the environment that Ray and every shell on this node get.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

path="$STATE/venv/bin:/opt/rayform"
# A login shell may lose the PATH that a container's image declares.
if [[ " $* " == *" RAYFORM_IMAGE="* ]]; then image_path=$(tr '\0' '\n' </proc/1/environ | sed -n 's/^PATH=//p'); fi

{
    printf 'export RAYFORM_GROUP=%q RAYFORM_SCRATCH=%q\n' "$1" "$HOME/scratch"
    for variable in "${@:2}"; do
        if [[ $variable == PATH=* ]]; then
            path+=":${variable#PATH=}"
        elif [[ $variable == "RAYFORM_STORAGE=~"* ]]; then # Local nodes have homes of their own.
            printf 'export RAYFORM_STORAGE=%q\n' "$RAYFORM_LAUNCHER_HOME${variable#*=\~}"
        else
            printf 'export %s=%q\n' "${variable%%=*}" "${variable#*=}"
        fi
    done
    # shellcheck disable=SC2016
    printf 'export PATH=%q:"$PATH"\n' "$path${image_path:+:$image_path}"
    printf '[ ! -d %q ] || export VIRTUAL_ENV=%q\n' "$STATE/venv/lib" "$STATE/venv"
    printf '. %q\n' "$SENT/secrets.sh"
} >"$STATE/env.new"
mv "$STATE/env.new" "$STATE/env.sh"

# First, as Ubuntu's .bashrc returns early for `ssh host command`; last, to come before conda on the PATH.
hook='. ~/.rayform/env.sh'
if ! grep -qsxF "$hook" ~/.bashrc; then
    printf '%s\n' "$hook" "$(cat ~/.bashrc 2>/dev/null)" "$hook" >"$STATE/bashrc"
    mv "$STATE/bashrc" ~/.bashrc
fi
