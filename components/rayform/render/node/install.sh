#!/usr/bin/env bash
# install.sh PYTHON PACKAGE...: builds Ray's Python environment.
# shellcheck source=components/rayform/render/node/lib.sh
. "$(dirname "$0")/lib.sh"

python=$1
shift
[[ -d $STATE/venv ]] || retry "$UV" venv --managed-python --python "$python" "$STATE/venv"
retry "$UV" pip install --python "$STATE/venv" "$@"
