# shellcheck shell=sh
# Sets $python to an interpreter that has rayform. This text is saved in Pulumi's state, where the
# path of one machine's interpreter could not be.

has_rayform() {
    [ -n "$1" ] && "$1" -P -c 'import rayform.launch' 2>/dev/null && python=$1
}

root=$PWD
while [ -n "$root" ] && [ ! -f "$root/Pulumi.yaml" ] && [ ! -f "$root/Pulumi.yml" ]; do root=${root%/*}; done
case ${PULUMI_RUNTIME_VIRTUALENV:=.venv} in
/*) venv=$PULUMI_RUNTIME_VIRTUALENV ;;
*) venv=${root:-$PWD}/$PULUMI_RUNTIME_VIRTUALENV ;;
esac

has_rayform "${RAYFORM_PYTHON:-}" || has_rayform "${PULUMI_PYTHON_CMD:-}" || has_rayform "$venv/bin/python" ||
    has_rayform python3 || has_rayform "$(poetry env info --executable 2>/dev/null)" ||
    has_rayform "$(uv python find 2>/dev/null)" || {
    echo "rayform: found no Python with rayform installed. Run \`pulumi install\`, or set RAYFORM_PYTHON." >&2
    exit 1
}
export python
