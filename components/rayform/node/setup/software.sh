#!/usr/bin/env bash
# software.sh STEP GROUP: runs software.py on any Python that the machine or the image has.
python=$(command -v "${RAYFORM_PYTHON:-python3}") ||
    python=$(PATH=$(tr '\0' '\n' </proc/1/environ | sed -n 's/^PATH=//p') && command -v python3 || command -v python) || {
    printf '\nRAYFORM-FAILURE %s the image has no Python\n' "$2"
    exit 1
}
exec "$python" -uBE -s -X utf8 "$(dirname "$0")/software.py" "$@"
