#!/usr/bin/env bash
# environment.sh GROUP NAME=VALUE...: writes the environment that Ray and every shell on this node get.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

path="$STATE/venv/bin:/opt/rayform"
# A login shell may lose the PATH that a container's image declares.
if [[ " $* " == *" RAYFORM_IMAGE="* ]]; then image_path=$(tr '\0' '\n' </proc/1/environ | sed -n 's/^PATH=//p'); fi

# By default Ray takes five minutes to give up on a connection to a node that has vanished. All nodes must agree on
# these times, so a head fixes them before its first start, and one that is older than them goes on without.
if [[ $1 == head && ! -e $STATE/started ]]; then
    mkdir -p "$PINS"
    write_file "$PINS/ray.sh" <<<'export RAY_grpc_client_keepalive_time_ms=20000 RAY_grpc_client_keepalive_timeout_ms=30000'
    release_pins
fi

{
    printf 'export RAYFORM_GROUP=%q RAYFORM_SCRATCH=%q\n' "$1" "$HOME/scratch"
    [[ ! -f $PINS/ray.sh ]] || cat "$PINS/ray.sh"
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
} | write_file "$STATE/env.sh"

# First, as Ubuntu's .bashrc returns early for `ssh host command`; last, to come before conda on the PATH.
hook='. ~/.rayform/env.sh'
if ! grep -qsxF "$hook" ~/.bashrc; then
    printf '%s\n' "$hook" "$(cat ~/.bashrc 2>/dev/null)" "$hook" | write_file ~/.bashrc
fi
