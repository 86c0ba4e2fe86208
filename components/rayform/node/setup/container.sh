#!/usr/bin/env bash
# container.sh start|switch|discard: starts Ray's container after a boot, or puts the one that an update has set up in
# its place, or removes that one.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

exists() { docker inspect --type container "$1" >/dev/null 2>&1; }

# The time of the first start, the records of jobs and of spending, and the sign that an update is under way.
hand_over() {
    local name changed
    for name in started jobs.json run.json spending.json prices.json config-before-update.json; do
        changed=$(docker exec ray bash -c "stat -c %Y ~/.rayform/$name" 2>/dev/null) || continue
        docker exec ray bash -c "cat ~/.rayform/$name" |
            docker exec -i ray-next bash -c "cat >~/.rayform/$name && touch -d @$changed ~/.rayform/$name"
    done
}

case $1 in
start)
    start_docker
    docker top ray >/dev/null 2>&1 || keep_mounts_on_the_disk
    ! exists ray || attempt "starting the container" docker start ray
    ;;
switch)
    exists ray-next || exit 0
    group=$(<"$STATE/group")
    docker exec -e RAYFORM_UPDATE=restart ray-next bash -c "bash ~/.rayform-node/software.sh switch $group"
    docker rm --force ray-previous >/dev/null 2>&1 || true
    [[ $group != head ]] || hand_over
    # The head's stays on the disk, with whatever users have left in it.
    ! exists ray || attempt "renaming the container" docker rename ray ray-previous
    attempt "renaming the container" docker rename ray-next ray
    docker stop --time 0 ray-previous >/dev/null 2>&1 || true
    if [[ $group == head ]] && ! mountpoint -q /tmp/ray_tmp_mount; then # Format 1 started the old one.
        keep_mounts_on_the_disk
        attempt "restarting the container" docker restart --time 0 ray
    fi
    ;;
discard) docker rm --force ray-next >/dev/null 2>&1 || true ;;
esac
