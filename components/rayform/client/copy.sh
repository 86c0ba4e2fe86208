# shellcheck shell=bash
# The far end of `rayform cp`. Both functions take the folder in which relative paths start, and then a path.
set -euo pipefail

locate() {
    case $2 in
    /*) path=$2 ;;
    \~ | \~/*) path=$HOME${2:1} ;;
    *) path=$1/$2 ;;
    esac
}

send() {
    locate "$1" "$2"
    [[ -e $path ]] || exit 44
    IFS= read -rd '' path < <(realpath -z -- "$path")
    cd -- "${path%/*}/"
    echo "RAYFORM-COPY $(du -sb "./${path##*/}" | sed -n '1s/\t.*//p')"
    # 1 means that a file grew while it was read, as a log does.
    tar --create --no-unquote --hard-dereference --file - "./${path##*/}" || (($? == 1))
}

# receive FOLDER PATH file|folder
receive() {
    local unpack=(tar --extract --file - --no-same-owner --warning=no-timestamp)
    locate "$1" "$2"
    if [[ -d $path || $path == */ || $3 == folder ]]; then
        [[ -d $path || $path == */ ]] || unpack+=(--strip-components 2)
        mkdir -p -- "$path"
        cd -- "$path"
        "${unpack[@]}"
    else
        mkdir -p -- "${path%/*}/"
        draft=$(mktemp -d "${path%/*}/.rayform-XXXXXX")
        trap 'rm -rf "$draft"' EXIT
        (cd "$draft" && "${unpack[@]}")
        find "$draft" -mindepth 1 -exec mv -fT {} "$path" ';'
    fi
}
