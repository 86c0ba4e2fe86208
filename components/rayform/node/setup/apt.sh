#!/usr/bin/env bash
# apt.sh PACKAGE...
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

apt_install "$@"
