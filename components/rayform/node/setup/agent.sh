#!/usr/bin/env bash
# agent.sh GROUP CLOUD MARKET COMMAND...: installs the agent as a service, or brings it up to date.
# The agent runs the commands before it starts Ray again, from its own copy of these scripts.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

sent=$(dirname "$0") unit=rayform-agent.service
RAYFORM_GROUP=$1

python3 -c 'import sys; sys.exit(sys.version_info < (3, 8))' 2>/dev/null && [[ -d /run/systemd/system ]] ||
    fail "the machine image needs systemd, and python3 of version 3.8 or newer"

# Root runs it, so it is copied to where only root can write. Each version has a folder, as the old one is running.
cd "$sent"
mapfile -t parts < <(find ./*.sh node_agent.py docker-credential-* rayform_node -type f ! -name secrets.sh ! -path '*/software/*' | sort)
version=$({ cat "${parts[@]}" && echo "$*"; } | sha256sum | cut -c 1-12)
folder=$INSTALLED/agent-$version

if ! grep -qs "$folder" "$INSTALLED/run-agent"; then
    attempt "installing the agent" as_root install -d "$folder"
    attempt "installing the agent" as_root cp --parents --no-preserve=mode "${parts[@]}" "$folder"
    printf '%s\n' "cd $folder" "${@:4}" | write_as_root "$folder/at-boot.sh"
    write_as_root "/etc/systemd/system/$unit" <"rayform_node/agent/files/$unit"
    printf '#!/bin/sh\nexec %q -uBE -s %s/node_agent.py %q %q %q %q\n' "$(command -v python3)" "$folder" "$1" "$2" "$3" "$(id -un)" |
        write_as_root "$INSTALLED/run-agent" 755
    action=restart
fi
# No reload of systemd, which can take the GPUs from a running container. It reads a new unit by itself.
attempt "enabling the agent" as_root systemctl enable --quiet --no-reload "$unit"
attempt "starting the agent" as_root systemctl "${action:-start}" "$unit"
for old in "$INSTALLED"/agent-*; do
    [[ $old == "$folder" ]] || as_root rm -r "$old"
done
