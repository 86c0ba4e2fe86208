#!/usr/bin/env bash
# apt.sh PACKAGE...
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

[[ ! -e $STATE/apt-done ]] || exit 0
apt_install "$@"
touch "$STATE/apt-done"
