#!/usr/bin/env bash
# mounts.sh [PATH CLIENT SOURCE ro|rw|new]...: gives the machine these mounts, and takes away those that it had before.
# While an update is being prepared, jobs may still run, so it only adds.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

# Holds a file for each mount that was made here, with its path and then its settings.
RECORDS=$STATE/mounts
MOUNTPOINT_VERSION=1.24.0
declare -A MOUNTPOINT_CHECKSUMS=(
    [x86_64]=a99bea20510eaabaf9d7cbfe95ab221a11005cacaa77cfc311a2912bbbdbfd72
    [arm64]=9f97026c9feabd0e4d128206f1846ee317e6c4f21846914dfe4268d110c892c4
)
NFS_OPTIONS=rsize=1048576,wsize=1048576,hard,timeo=600,retrans=2
PATH=$PATH:/usr/sbin:/sbin

install_mountpoint() {
    local arch folder=$INSTALLED/mountpoint
    arch=$(uname -m | sed s/aarch64/arm64/)
    apt_install fuse3 libfuse2
    download "Mountpoint" "${MOUNTPOINT_CHECKSUMS[$arch]}" "$STATE/mountpoint.tar.gz" \
        "https://s3.amazonaws.com/mountpoint-s3-release/$MOUNTPOINT_VERSION/$arch/mount-s3-$MOUNTPOINT_VERSION-$arch.tar.gz"
    as_root mkdir -p "$folder"
    as_root tar -xzf "$STATE/mountpoint.tar.gz" -C "$folder"
    as_root ln -sf "$folder/bin/mount-s3" /usr/local/bin/mount-s3
    rm "$STATE/mountpoint.tar.gz"
}

# add_repository NAME KEY_URL URL SUITE_PREFIX
add_repository() {
    local key=/usr/share/keyrings/rayform-$1.asc release
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    attempt "downloading the key for $1" retry as_root curl -fsSL --connect-timeout 20 -o "$key" "$2"
    write_as_root "/etc/apt/sources.list.d/rayform-$1.list" <<<"deb [signed-by=$key] $3 $4$release main"
}

install_client() {
    case $1 in
    s3) command -v mount-s3 >/dev/null || install_mountpoint ;;
    nfs | efs) command -v mount.nfs >/dev/null || apt_install nfs-common ;;
    gs)
        ! command -v gcsfuse >/dev/null || return 0
        add_repository gcsfuse https://packages.cloud.google.com/apt/doc/apt-key.gpg \
            https://packages.cloud.google.com/apt gcsfuse-
        apt_install gcsfuse
        ;;
    lustre)
        ! command -v mount.lustre >/dev/null || return 0
        add_repository lustre https://fsx-lustre-client-repo-public-keys.s3.amazonaws.com/fsx-ubuntu-public-key.asc \
            https://fsx-lustre-client-repo.s3.amazonaws.com/ubuntu ""
        apt_install "lustre-client-modules-$(uname -r)"
        ;;
    esac
}

# Sets `command` to the words that make the mount.
choose_command() {
    local bucket=${source#*://} prefix="" mode=${access/new/rw} owner=("--uid=$EUID" "--gid=$(id -g)")
    [[ $bucket != */* ]] || prefix=${bucket#*/} bucket=${bucket%%/*}
    case $client in
    s3)
        command=(mount-s3 --allow-other "${owner[@]}" ${prefix:+"--prefix=$prefix/"} "$bucket" "$path")
        if [[ $mode == ro ]]; then command+=(--read-only); else command+=(--allow-delete --allow-overwrite); fi
        ;;
    gs)
        command=(gcsfuse --implicit-dirs -o "allow_other,$mode" "${owner[@]}" ${prefix:+"--only-dir=$prefix"})
        # What a node has cached would hide the writes of the others.
        [[ $mode == ro ]] || command+=(--metadata-cache-ttl-secs=0 --metadata-cache-negative-ttl-secs=0)
        command+=("$bucket" "$path")
        ;;
    efs) command=(mount -t nfs4 -o "$mode,nfsvers=4.1,$NFS_OPTIONS,noresvport,retry=0" "$source" "$path") ;;
    nfs) command=(mount -t nfs -o "$mode,$NFS_OPTIONS,retry=0" "$source" "$path") ;;
    lustre) command=(mount -t lustre -o "$mode,relatime,flock" "$source" "$path") ;;
    esac
}

make_mount() {
    local command patience=60 log=$STATE/mount.log
    install_client "$client"
    choose_command
    as_root mkdir -p "$path"
    [[ -z $(ls -A "$path") ]] || fail "$path holds files, which a mount would hide; choose another path"
    # A new grant takes seconds to apply, and the name of a new mount target minutes to resolve.
    [[ $client != efs ]] || patience=240
    local deadline=$((SECONDS + patience))
    # Into a file, not a pipe, which a FUSE client would hold open.
    until as_root setsid --wait "${command[@]}" </dev/null >"$log" 2>&1; do
        ((SECONDS < deadline)) || fail "$source could not be mounted at $path: $(tail -c 500 "$log")"
        sleep 3
    done
    if [[ $access == new && -z $(ls -A "$path") ]]; then as_root chown "$EUID:$(id -g)" "$path"; fi
}

record_of() { echo "$RECORDS/$(printf '%s\n' "$@" | sha256sum | cut -c 1-12)"; }
is_mounted() { findmnt --noheadings --mountpoint "$1" >/dev/null; }

declare -A wanted=()
for ((at = 1; at < $#; at += 4)); do wanted[$(record_of "${@:at:4}")]=1; done
mkdir -p "$RECORDS"
for record in "$RECORDS"/*; do
    [[ -e $record && -z ${wanted[$record]:-} && -z ${RAYFORM_UPDATE:-} ]] || continue
    path=$(head -n 1 "$record")
    ! is_mounted "$path" || attempt "unmounting $path" as_root umount --lazy "$path"
    as_root rmdir "$path" 2>/dev/null || true
    rm "$record"
done

while (($#)); do
    path=$1 client=$2 source=$3 access=$4 record=$(record_of "${@:1:4}")
    # A FUSE client that has died leaves its mount behind.
    if is_mounted "$path" && [[ -e $record ]] && ! stat --file-system "$path" >/dev/null 2>&1; then
        as_root umount --lazy "$path"
    fi
    if ! is_mounted "$path"; then
        make_mount
        printf '%s\n' "${@:1:4}" | write_file "$record"
    elif ! grep -qsxF -- "$path" "$RECORDS"/*; then
        fail "something else is mounted at $path; choose another path"
    fi
    shift 4
done
