#!/usr/bin/env bash
# Readies the machine itself. Safe to run twice.
# shellcheck source=components/rayform/render/node/lib.sh
. "$(dirname "$0")/lib.sh"

UV_VERSION=0.14.0

install_uv() {
    local build download
    build="uv-$(uname -m)-unknown-linux-musl"
    download=$(mktemp -d)
    retry curl -fsSL --connect-timeout 20 -o "$download/uv.tar.gz" \
        "${UV_INSTALLER_GITHUB_BASE_URL:-https://github.com}/astral-sh/uv/releases/download/$UV_VERSION/$build.tar.gz"
    tar -xzf "$download/uv.tar.gz" -C "$download"
    as_root install -D "$download/$build/uv" "$UV"
    rm -r "$download"
}

# sshd answers before cloud-init has finished. Its exit status also counts mere warnings.
if command -v cloud-init >/dev/null; then as_root cloud-init status --wait >/dev/null || true; fi
[[ -x $UV ]] || install_uv
