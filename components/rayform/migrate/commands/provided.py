"""The commands whose work rayform does itself."""

import re

from rayform.core.shell import Command
from rayform.migrate.commands.node import Item, Node, Outcome

_DONE_BY_RAYFORM = {
    r"ulimit -[SH]?n|(echo|tee|bash|sh) .*(nofile|limits\.conf)": "the open-file limit",
    r"ray (stop|disable-usage-stats)|export RAY_HEAD_IP(=\S*)?$|echo .*RAY_HEAD_IP=": "starting Ray",
    r"mount .*remount.* /dev/shm": "the size of shared memory",
    r"(curl|wget|sh|bash|rm) .*get[.-]docker\.|(curl|add-apt-repository|echo) .*download\.docker\.com": "Docker",
    r"(usermod|gpasswd|adduser|groupadd|newgrp) .*\bdocker\b|(chmod|chown) .*docker\.sock": "Docker",
    r"(systemctl|service)( -\S+| start| restart| enable| docker\S*)+$|snap install docker|docker pull\b": "Docker",
    r"aws .*ecr get-login|docker login .*(\bAWS\b|\.dkr\.ecr\.|\.pkg\.dev|gcr\.io)": "the registry login",
    r"(docker-credential-gcr|gcloud .*auth) configure-docker|gcloud auth print-access-token$": "the registry login",
    r"(pkill|killall) .*(apt|dpkg)|dpkg --configure -a|rm .*/(dpkg|apt)/\S*lock|cloud-init status": "apt's lock",
    r"systemctl .*(unattended-upgrades|apt-daily)|(fuser|lsof) .*/(dpkg|apt)/": "apt's lock",
}
_WITHOUT_EFFECT = re.compile(r"(true|false|:|which|type|hash|test|stat|ls|yes|sleep|echo|exit|grep|command -v)( |$)")


def has_no_effect(command: Command) -> bool:
    """Such a one only guards others, or reports."""
    return not command.writes_to and bool(_WITHOUT_EFFECT.match(command.line))


def translate(command: Command, item: Item, node: Node, may_lift: bool) -> Outcome | None:
    what = next((what for pattern, what in _DONE_BY_RAYFORM.items() if re.match(pattern, command.line)), None)
    return Outcome(f"left out: rayform takes care of {what}") if what else None
