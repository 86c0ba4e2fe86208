#!/usr/bin/env bash
# prepare-host.sh GROUP [GITHUB_MIRROR]: readies the machine itself.
# shellcheck source=components/rayform/node/setup/lib.sh
. "$(dirname "$0")/lib.sh"

UV_VERSION=0.14.0
echo "$1" >"$STATE/group"
github=${2:-${UV_INSTALLER_GITHUB_BASE_URL:-https://github.com}}

install_uv() {
    local build download
    # A static build, which also runs in any container.
    build="uv-$(uname -m)-unknown-linux-musl"
    download=$(mktemp -d)
    attempt "downloading uv" retry curl -fsSL --connect-timeout 20 -o "$download/uv.tar.gz" \
        "$github/astral-sh/uv/releases/download/$UV_VERSION/$build.tar.gz"
    tar -xzf "$download/uv.tar.gz" -C "$download"
    as_root install -D "$download/$build/uv" /opt/rayform/uv
    rm -r "$download"
}

is_upgrading() { grep -qsa unattended-upgrade "/proc/$1/cmdline"; }

# An upgrade can swap NVIDIA's libraries under the loaded driver, or restart Docker under a running job.
stop_unattended_upgrades() {
    local pid deadline=$((SECONDS + 600))
    echo 'APT::Periodic::Enable "0";' | as_root tee /etc/apt/apt.conf.d/99rayform >/dev/null
    # Not `disable`: its reload of systemd can take the GPUs from a running container.
    as_root systemctl stop apt-daily{,-upgrade}.{timer,service} 2>/dev/null || true
    # The upgrade outlives its unit. On SIGTERM it finishes the package that it is on, and then exits.
    pid=$(as_root cat /run/unattended-upgrades.pid 2>/dev/null) && is_upgrading "$pid" || return 0
    as_root kill -TERM "$pid" || true
    while is_upgrading "$pid" && ((SECONDS < deadline)); do sleep 0.5; done
}

# sshd answers before cloud-init has finished. Its exit status also counts mere warnings.
if command -v cloud-init >/dev/null; then as_root cloud-init status --wait >/dev/null || true; fi
[[ ! -d /etc/apt/apt.conf.d ]] || stop_unattended_upgrades
# Ubuntu deletes what has lain in /tmp for 30 days, and Ray keeps its sockets and mounts there.
if [[ -d /etc/tmpfiles.d ]]; then echo 'x /tmp/ray*' | as_root tee /etc/tmpfiles.d/rayform.conf >/dev/null; fi
[[ -x /opt/rayform/uv ]] || install_uv
if [[ $1 != head && ! -e /opt/rayform/orphan-watch ]]; then
    as_root install "$(dirname "$0")/orphan-watch.sh" /opt/rayform/orphan-watch
    as_root systemd-run --quiet --unit rayform-orphan-watch /opt/rayform/orphan-watch || true
fi
