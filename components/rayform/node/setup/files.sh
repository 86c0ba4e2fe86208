#!/usr/bin/env bash
# Puts the spec's `files` in their places.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

attempt "placing the files" python -B "$SENT/place_files.py"
# On a new head there is no worker yet, so all of them have these files.
[[ -e $STATE/workers-have.json ]] || write_file "$STATE/workers-have.json" <"$SENT/files/index.json"
