#!/usr/bin/env bash
# Builds the virtual machine of the `boot` tests: Debian 12 with systemd and cloud-init. Needs root and apt.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/lib.sh
. scripts/lib.sh

GUEST="$CACHE/rig/guest"
wanted=$(cksum <tests/rig/install-guest.sh)

debian_packages debootstrap e2fsprogs qemu-system-x86 qemu-utils
[[ -f $GUEST/done && $(<"$GUEST/done") == "$wanted" ]] && exit

say "Building the rig's virtual machine"
root=$GUEST/root
rm -rf "$GUEST"
mkdir -p "$GUEST"
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
debootstrap --variant=minbase bookworm "$root" "$mirror" >"$GUEST/log"
cp /etc/apt/apt.conf.d/* "$root/etc/apt/apt.conf.d/"
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d" # No service may start on this machine.
chmod +x "$root/usr/sbin/policy-rc.d"
# Not with debootstrap, which fails to configure cloud-init.
DEBIAN_FRONTEND=noninteractive chroot "$root" sh -c 'apt-get update && apt-get install -y --no-install-recommends "$@"' - \
    cloud-init curl dbus e2fsprogs ifupdown iproute2 isc-dhcp-client libpam-systemd linux-image-cloud-amd64 locales mdadm \
    openssh-server procps python3 sudo systemd systemd-sysv udev >>"$GUEST/log" 2>&1
rm -r "$root/usr/sbin/policy-rc.d" "$root"/var/lib/apt/lists/*

# The tests hand it a disk with the user data, so that it asks no metadata address.
echo 'datasource_list: [NoCloud]' >"$root/etc/cloud/cloud.cfg.d/99-rig.cfg"
echo '/dev/vda / ext4 defaults 0 0' >"$root/etc/fstab"
echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
: >"$root/etc/machine-id"
cp "$root"/boot/vmlinuz-* "$GUEST/kernel"
cp "$root"/boot/initrd.img-* "$GUEST/initrd"
mke2fs -q -t ext4 -d "$root" "$GUEST/disk.img" 4G
rm -rf "$root"
echo "$wanted" >"$GUEST/done"
