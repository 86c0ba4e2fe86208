#!/usr/bin/env bash
# remove-apt.sh PACKAGE...: removes the packages, except those that another one needs.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

for package; do
    as_root dpkg --remove "$package" || as_root apt-mark auto "$package"
done
