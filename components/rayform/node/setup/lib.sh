# shellcheck shell=bash
# Shared by the scripts that run on a node.
set -euo pipefail

export SENT="$HOME/.rayform-node" STATE="$HOME/.rayform" INSTALLED=/opt/rayform
export PINS="$SENT/pins" # Written on the head, and sent on to each worker with the rest.
mkdir -p "$STATE"
# shellcheck source=/dev/null
[[ ! -f $STATE/env.sh ]] || . "$STATE/env.sh"

# The launcher finds this line in the log of `ray up`, and the supervisor in the autoscaler's. `status` reads the file.
fail() {
    local reason
    reason=$(tr -s '\r\n\t ' ' ' <<<"$*")
    printf '\nRAYFORM-FAILURE %s %s\n' "${RAYFORM_BLAME:-${RAYFORM_GROUP:-$(<"$STATE/group")}}" "$reason"
    { echo "$reason" >"$STATE/failure.draft" && mv -f "$STATE/failure.draft" "$STATE/failure"; } 2>/dev/null || true
    exit 1
}

# write_file PATH [MODE]: writes standard input by a rename, so that a full disk or a reboot leaves the old file whole.
# shellcheck disable=SC2016
WRITE='cat >"$1.draft" && chmod "$2" "$1.draft" && mv -f "$1.draft" "$1" || { rm -f "$1.draft"; exit 1; }'
write_file() { sh -c "$WRITE" - "$1" "${2:-644}" || fail "$1 could not be written; is the disk full?"; }
write_as_root() { as_root sh -c "$WRITE" - "$1" "${2:-644}" || fail "$1 could not be written; is the disk full?"; }

# attempt WHAT COMMAND...: if the command fails, the end of its output becomes the reason.
attempt() {
    local what=$1
    shift
    "$@" 2>&1 </dev/null | tee "$STATE/last-output" || fail "$what failed: $(tail -c 700 "$STATE/last-output")"
}

# For steps that need the network, which may not be up in a node's first seconds.
retry() {
    local pause
    for pause in 1 4; do
        "$@" && return
        sleep "$pause"
    done
    "$@"
}

# download WHAT CHECKSUM FILE URL
download() {
    local found
    attempt "downloading $1" retry curl -fsSL --connect-timeout 20 -o "$3" "$4"
    found=$(sha256sum "$3" | cut -c 1-64)
    [[ $found == "$2" ]] || fail "the download of $1 has the checksum $found, not $2, and was not run"
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo -n "$@"; fi
}

# apt_update DEADLINE: waits for the lock until $SECONDS passes the deadline. If it fails, it prints the first error.
apt_update() {
    local output
    # Unlike `install`, `update` cannot be told to wait for its lock.
    until output=$(as_root apt-get update -qq 2>&1); do
        if [[ $output != *"Could not get lock"* ]] || ((SECONDS > $1)); then
            grep -m 1 '^E:' <<<"$output" || echo "$output"
            return 1
        fi
        sleep 2
    done
}

apt_install() {
    local errors what="installing $*"
    # Images list repositories, such as NVIDIA's, that these packages may not need. The install is the real test.
    if ! errors=$(retry apt_update $((SECONDS + 600))); then
        echo "apt-get update failed, so the install goes on with the repositories that answered: ${errors##*$'\n'}"
        what+=", after apt-get update had said \"${errors##*$'\n'}\","
    fi
    attempt "$what" retry as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l \
        apt-get install -y -qq -o DPkg::Lock::Timeout=600 "$@"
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

start_docker() {
    as_root docker info >/dev/null 2>&1 || attempt "starting Docker" as_root systemctl start docker
    if ! docker info >/dev/null 2>&1; then
        as_root usermod -aG docker "$(id -un)"
        # Ray's open ssh connection keeps the groups that it logged in with.
        as_root chown "$EUID" /var/run/docker.sock
    fi
}

# A head goes on with the scripts of format 1 until an update succeeds, and they call this.
release_pins() {
    ((EUID != 0)) || chown -R "$(stat -c %u:%g "$SENT")" "$PINS"
}

python_version() { python -c 'import platform; print(platform.python_version())'; }

# Importing Ray would take a second.
ray_version() {
    python - 2>/dev/null <<'PYTHON'
import importlib.util, os, runpy
file = os.path.join(os.path.dirname(importlib.util.find_spec("ray").origin), "_version.py")
print(runpy.run_path(file)["version"] if os.path.exists(file) else __import__("ray").__version__)
PYTHON
}
