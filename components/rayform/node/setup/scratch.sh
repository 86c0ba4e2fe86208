#!/usr/bin/env bash
# scratch.sh FOLDER [MODEL]: makes the scratch folder, on the local disks whose model matches, if there are any.
# Only a disk of that model with nothing at all on it is ever formatted.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

folder=$1 model=${2:-}
ARRAY=/dev/md/rayform LABEL=rayform-scratch

local_disks() {
    local name its_model
    while read -r name its_model; do
        [[ ! $its_model =~ ^$model$ ]] || echo "$name"
    done < <(lsblk --nodeps --noheadings --paths --output NAME,MODEL)
}

# lsblk shows partitions and holders as further lines; wipefs reads signatures from the disk itself.
is_blank() {
    local listed signatures
    listed=$(lsblk --noheadings --raw --output TYPE,FSTYPE,MOUNTPOINT "$1") && signatures=$(as_root wipefs "$1") &&
        [[ $listed =~ ^(disk|raid0)\ *$ && -z $signatures ]]
}

existing_mount() { lsblk --noheadings --output MOUNTPOINT "${disks[@]}" | sed -n '\|^/|{p;q}'; }

# The Deep Learning AMI mounts the disks itself, some time after sshd has started.
wait_for_the_images_own_mount() {
    local tries
    systemctl is-enabled --quiet dlami-nvme.service 2>/dev/null || return 0
    for ((tries = 0; tries < 120; tries++)); do
        [[ -z $(existing_mount) ]] || return 0
        sleep 1
    done
    fail "the machine image's dlami-nvme.service did not mount the local disks in 120 s"
}

format_blank_disks() {
    local disk blank=() device=$ARRAY
    for disk in "${disks[@]}"; do
        if is_blank "$disk"; then blank+=("$disk"); fi
    done
    if ((${#blank[@]} == 1)); then
        device=${blank[0]}
    elif ((${#blank[@]} > 1)); then
        command -v mdadm >/dev/null || apt_install mdadm
        attempt "striping the local disks" \
            as_root mdadm --create "$ARRAY" --run --level=0 "--raid-devices=${#blank[@]}" "${blank[@]}"
    elif ! is_blank "$ARRAY" 2>/dev/null; then # A blank array is from a run that was cut short.
        fail "the local disks (${disks[*]}) hold data but are not mounted, and rayform will not format them"
    fi
    attempt "formatting $device" as_root mkfs.ext4 -q -m 0 -L "$LABEL" -E nodiscard "$device"
}

mount_disks() {
    local mounted
    wait_for_the_images_own_mount
    mounted=$(existing_mount)
    if [[ -n $mounted ]]; then
        as_root mkdir -p "$mounted/rayform"
        attempt "binding $mounted" as_root mount --bind "$mounted/rayform" "$folder"
    else
        as_root blkid --label "$LABEL" >/dev/null || format_blank_disks
        attempt "mounting the local disks" as_root mount -o noatime "LABEL=$LABEL" "$folder"
    fi
}

# systemd would bind them at boot, before the disks are mounted. So their entries say `noauto`.
bind_what_fstab_names() {
    local source target
    while read -r source target; do
        printf -v source %b "$source"
        printf -v target %b "$target"
        if [[ $source == "$folder"/* && ! $source -ef $target ]]; then
            [[ -e $source ]] || as_root install -d -m 1777 "$source" # A stop of the machine wipes its local disks.
            attempt "binding $source" as_root mount --bind "$source" "$target"
        fi
    done < <(findmnt --fstab --options bind --noheadings --raw --output SOURCE,TARGET)
}

as_root mkdir -p "$folder"
if [[ -n $model ]] && ! mountpoint -q "$folder"; then
    mapfile -t disks < <(local_disks)
    if ((${#disks[@]})); then mount_disks; else echo "No local NVMe disk was found; $folder is on the root disk."; fi
fi
as_root chmod 1777 "$folder"
bind_what_fstab_names
