#!/usr/bin/env bash
# prepare-host.sh GROUP [GITHUB_MIRROR [UV_CHECKSUM]]: readies the machine itself.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

# The checksums are those that uv's makers list in astral-sh/setup-uv.
UV_VERSION=0.12.5
declare -A UV_CHECKSUMS=(
    [x86_64]=a4742988791c9aeae68c78150d6cba762062ad2a47e53738c2779d2b596bfcdb
    [aarch64]=8767a0e77f2cd45436401b1b42bf7e9ed5a4a91a74a5305d6fe93249d0f6dbc5
)
RAYFORM_GROUP=$1
write_file "$STATE/group" <<<"$1"
github=${2:-${UV_INSTALLER_GITHUB_BASE_URL:-https://github.com}}
checksum=${3:-${UV_ARCHIVE_SHA256:-${UV_CHECKSUMS[$(uname -m)]}}}

install_uv() {
    local build folder
    # A static build, which also runs in any container.
    build="uv-$(uname -m)-unknown-linux-musl" folder=$(mktemp -d)
    download "uv $UV_VERSION" "$checksum" "$folder/uv.tar.gz" "$github/astral-sh/uv/releases/download/$UV_VERSION/$build.tar.gz"
    tar -xzf "$folder/uv.tar.gz" -C "$folder" "$build/uv"
    as_root mkdir -p "$INSTALLED"
    write_as_root "$INSTALLED/uv" 755 <"$folder/$build/uv"
    rm -r "$folder"
}

is_upgrading() { grep -qsa unattended-upgrade "/proc/$1/cmdline"; }

# An upgrade can swap NVIDIA's libraries under the loaded driver, or restart Docker under a running job.
stop_unattended_upgrades() {
    local pid deadline=$((SECONDS + 600))
    write_as_root /etc/apt/apt.conf.d/99rayform <<<'APT::Periodic::Enable "0";'
    # Not `disable`: its reload of systemd can take the GPUs from a running container.
    as_root systemctl stop apt-daily{,-upgrade}.{timer,service} 2>/dev/null || true
    # The upgrade outlives its unit. On SIGTERM it finishes the package that it is on, and then exits.
    pid=$(as_root cat /run/unattended-upgrades.pid 2>/dev/null) && is_upgrading "$pid" || return 0
    as_root kill -TERM "$pid" || true
    while is_upgrading "$pid" && ((SECONDS < deadline)); do sleep 0.5; done
}

# sshd answers before cloud-init has finished. Its exit status also counts mere warnings.
if command -v cloud-init >/dev/null; then as_root cloud-init status --wait >/dev/null || true; fi
# That returns at a module's first error, while the last stage, which runs the user data, may still be to come.
while [[ $(systemctl list-jobs --no-legend cloud-final.service 2>/dev/null) == *cloud-final* ]]; do sleep 1; done
[[ ! -d /etc/apt/apt.conf.d ]] || stop_unattended_upgrades
# Ubuntu deletes what has lain in /tmp for 30 days, and Ray keeps its sockets and mounts there.
if [[ -d /etc/tmpfiles.d ]]; then write_as_root /etc/tmpfiles.d/rayform.conf <<<'x /tmp/ray*'; fi
[[ -x $INSTALLED/uv ]] || install_uv
