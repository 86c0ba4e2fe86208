#!/usr/bin/env bash
# python.sh uv VERSION, or python.sh image [VERSION]: provides `python`. The head pins the patch for all.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

source=$1 wanted=${2:-}
mkdir -p "$PINS"
[[ ! -f $PINS/python ]] || wanted=$(<"$PINS/python")

if [[ $source == uv && ! -d $STATE/venv/lib ]]; then
    attempt "installing Python $wanted" retry uv venv --clear --no-project --managed-python --python "$wanted" "$STATE/venv"
elif ! command -v python >/dev/null; then
    python3=$(command -v python3) || fail "the image has no Python"
    mkdir -p "$STATE/venv/bin"
    printf '#!/bin/sh\nexec %q "$@"\n' "$python3" | write_file "$STATE/venv/bin/python" 755
fi

found=$(python_version)
for wanted in "$wanted" "${2:-}"; do
    [[ -z $wanted || $found. == "$wanted".* ]] || fail "this node has Python $found, but the cluster needs $wanted"
done
if [[ ! -f $PINS/python ]]; then
    write_file "$PINS/python" <<<"$found"
    release_pins
fi
