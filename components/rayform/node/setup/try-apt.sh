#!/usr/bin/env bash
# try-apt.sh GROUP PACKAGE...: in a trial, checks that apt could install the packages, and installs nothing.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

RAYFORM_GROUP=$1
# A container's packages say nothing about a machine's, and neither does a list that is out of date.
[[ -z ${RAYFORM_RUNNING_IMAGE:-} ]] && apt_update $((SECONDS + 60)) || exit 0
attempt "finding the apt packages" apt-get install --dry-run -qq "${@:2}"
