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
start_docker
[[ -z $helper ]] || use_credential_helper

name=${RAYFORM_CONTAINER:-ray}
read -r running its_image < <(docker inspect --type container -f '{{.State.Running}} {{.Config.Image}}' "$name" 2>/dev/null) || true
# Ray stops a container with another image, and counts on its going. The head's is kept, to outlast a reboot.
if [[ -n ${its_image:-} && ($its_image != "$image" || $name != ray) ]]; then
    attempt "removing the old container" docker rm --force "$name"
    running=
fi
[[ ${running:-} == true || $(<"$STATE/group") != head ]] || docker top ray >/dev/null 2>&1 || keep_mounts_on_the_disk
if [[ ${running:-} == false ]]; then
    attempt "starting the container" docker start ray
elif [[ -z ${running:-} ]]; then
    attempt "pulling $image" retry docker pull --quiet "$image"
    check_image
fi
[[ -s $STATE/enter ]] || write_file "$STATE/enter" <<<"docker exec ray"
