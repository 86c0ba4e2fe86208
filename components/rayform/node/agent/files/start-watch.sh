#!/bin/sh
# start-watch.sh CLOUD: starts the agent's service with orphan-watch.sh in the agent's place.
set -e
printf '#!/bin/sh\nexec sh %s/orphan-watch.sh %s\n' "$PWD" "$1" >run.draft
chmod +x run.draft
mv run.draft run
# This fails if the agent is there already. Compute Engine runs the script at every boot.
ln run /opt/rayform/run-agent 2>/dev/null || exit 0
cp rayform-agent.service /etc/systemd/system/.rayform-draft
mv /etc/systemd/system/.rayform-draft /etc/systemd/system/rayform-agent.service
systemctl enable --no-reload rayform-agent.service
systemctl start --no-block rayform-agent.service
