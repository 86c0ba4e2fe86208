#!/usr/bin/env bash
# docker.sh IMAGE GPUS [HELPER [PACKAGE]]: installs Docker, pulls the image and checks that Ray can run in it.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

image=$1 gpus=$2 helper=${3:-} package=${4:-}

# Docker asks the helper at each pull, so there is no login to expire.
use_credential_helper() {
    if [[ -z $package ]]; then
        as_root install "$(dirname "$0")/docker-credential-$helper" /usr/local/bin/
    elif ! command -v "docker-credential-$helper" >/dev/null; then
        apt_install "$package"
    fi
    mkdir -p ~/.docker
    [[ -s ~/.docker/config.json ]] || echo '{}' >~/.docker/config.json
    python3 - ~/.docker/config.json "${image%%/*}" "$helper" <<'PYTHON'
import json, sys
path, registry, helper = sys.argv[1:]
config = json.load(open(path))
config.setdefault("credHelpers", {})[registry] = helper
json.dump(config, open(path, "w"))
PYTHON
}

in_image() { docker run --rm --net=host --entrypoint bash "$@" 2>&1; }

check_image() {
    local facts user home tools declared
    # shellcheck disable=SC2016
    facts=$(in_image "$image" -c 'echo "$EUID $HOME $(type -t rsync ssh | wc -l)"') ||
        fail "the image $image cannot run bash: $facts"
    read -r user home tools <<<"${facts##*$'\n'}"
    ((user == 0 || user == EUID)) ||
        fail "the image $image runs as user $user, who cannot read the cluster's token; use root or $EUID"
    declared=$(docker inspect -f '{{range .Config.Env}}{{println .}}{{end}}' "$image" | sed -n 's/^HOME=//p')
    [[ $home == "${declared:-/root}" ]] || fail "Ray needs the image $image to declare its home; add ENV HOME=$home"
    [[ $(<"$STATE/group") != head ]] || ((tools == 2)) || fail "the head's image $image needs rsync and ssh"
    ((gpus == 0)) || facts=$(in_image --gpus all "$image" -c true) ||
        fail "the machine type has $gpus GPU(s), but 0 are visible in the container: $facts"
}

command -v dockerd >/dev/null || apt_install docker.io
as_root docker info >/dev/null 2>&1 || attempt "starting Docker" as_root systemctl start docker
if ! docker info >/dev/null 2>&1; then
    as_root usermod -aG docker "$(id -un)"
    # Ray's open ssh connection keeps the groups that it logged in with.
    as_root chown "$EUID" /var/run/docker.sock
fi
[[ -z $helper ]] || use_credential_helper
if ! docker inspect --type container ray >/dev/null 2>&1; then
    attempt "pulling $image" retry docker pull --quiet "$image"
    check_image
fi
echo "docker exec ray" >"$STATE/enter"
