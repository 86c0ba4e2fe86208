#!/usr/bin/env bash
# docker.sh IMAGE GPUS [HELPER [PACKAGE]]: installs Docker, pulls the image and checks that Ray can run in it.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

image=$1 gpus=$2 helper=${3:-} package=${4:-}

# Docker asks the helper at each pull, so there is no login to expire.
use_credential_helper() {
    if [[ -z $package ]]; then
        write_as_root "/usr/local/bin/docker-credential-$helper" 755 <"$(dirname "$0")/docker-credential-$helper"
    elif ! command -v "docker-credential-$helper" >/dev/null; then
        apt_install "$package"
    fi
    mkdir -p ~/.docker
    [[ -s ~/.docker/config.json ]] || write_file ~/.docker/config.json 600 <<<'{}'
    local config
    config=$(
        python3 - ~/.docker/config.json "${image%%/*}" "$helper" <<'PYTHON'
import json, sys
path, registry, helper = sys.argv[1:]
config = json.load(open(path))
config.setdefault("credHelpers", {})[registry] = helper
print(json.dumps(config))
PYTHON
    )
    [[ $config == "$(<~/.docker/config.json)" ]] || write_file ~/.docker/config.json 600 <<<"$config"
}

# Ray keeps the container's mounts under /tmp, which a reboot empties.
keep_mounts_on_the_disk() {
    local mounts=/tmp/ray_tmp_mount kept=/var/lib/rayform/mounts
    ! mountpoint -q "$mounts" || return 0
    as_root mkdir -p "$kept"
    [[ ! -d $mounts ]] || attempt "copying $mounts" as_root cp -a "$mounts/." "$kept"
    mkdir -p "$mounts"
    attempt "binding $kept" as_root mount --bind "$kept" "$mounts"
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

read -r running its_image < <(docker inspect --type container -f '{{.State.Running}} {{.Config.Image}}' ray 2>/dev/null) || true
# Ray stops a container with another image, and counts on its going. The head's is kept, to outlast a reboot.
if [[ -n ${its_image:-} && $its_image != "$image" ]]; then
    attempt "removing the old container" docker rm --force ray
    running=
fi
[[ ${running:-} == true || $(<"$STATE/group") != head ]] || keep_mounts_on_the_disk
if [[ ${running:-} == false ]]; then
    attempt "starting the container" docker start ray
elif [[ -z ${running:-} ]]; then
    attempt "pulling $image" retry docker pull --quiet "$image"
    check_image
fi
[[ -s $STATE/enter ]] || write_file "$STATE/enter" <<<"docker exec ray"
