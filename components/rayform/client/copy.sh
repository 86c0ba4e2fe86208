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
    path=$(realpath -- "$path")
    echo "RAYFORM-COPY $(du -sb -- "$path" | cut -f 1)"
    # 1 means that a file grew while it was read, as a log does.
    tar --create --hard-dereference --file - --directory "${path%/*}/" "./${path##*/}" || (($? == 1))
}

# receive FOLDER PATH file|folder
receive() {
    local unpack=(tar --extract --file - --no-same-owner --warning=no-timestamp)
    locate "$1" "$2"
    if [[ -d $path || $path == */ ]]; then
        mkdir -p -- "$path"
        "${unpack[@]}" --directory "$path"
    elif [[ $3 == folder ]]; then
        mkdir -p -- "$path"
        "${unpack[@]}" --directory "$path" --strip-components 2
    else
        mkdir -p -- "${path%/*}/"
        draft=$(mktemp -d "${path%/*}/.rayform-XXXXXX")
        trap 'rm -rf "$draft"' EXIT
        "${unpack[@]}" --directory "$draft"
        find "$draft" -mindepth 1 -exec mv -fT {} "$path" ';'
    fi
}
