#!/usr/bin/env bash
# host.sh FOLDER NAME ADDRESS...: boots a test host in the namespaces that it was started in.
# Its root is this machine's under a throwaway overlay, and it sees none of this machine's disks.
set -euo pipefail
folder=$1 name=$2
shift 2

read -r _ # The caller adds eth0 first.
hostname "$name"
ip link set lo up
ip link set eth0 up
for address in "$@"; do ip address add "$address" dev eth0; done
ip route add 192.0.2.0/24 dev eth0
nft -f "$folder/firewall.nft"

mount -t tmpfs -o size=8g tmpfs "$folder/disk"
mkdir "$folder"/disk/{upper,work,root}
root=$folder/disk/root
mount -t overlay overlay -o "lowerdir=/,upperdir=$folder/disk/upper,workdir=$folder/disk/work" "$root"
cd "$root"
for private in dev home mnt opt root run tmp usr/local var/log var/lib/apt/lists; do mount -t tmpfs -o mode=755 tmpfs "$private"; done
chmod 1777 tmp
mkdir -p dev/{pts,shm} run/sshd
for device in null zero random urandom tty fuse; do
    touch "dev/$device"
    mount --bind "/dev/$device" "dev/$device"
done
mount -t devpts -o newinstance,ptmxmode=0666,gid=5 devpts dev/pts
mount -t tmpfs tmpfs dev/shm
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin && ln -s fd/1 dev/stdout && ln -s fd/2 dev/stderr
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys

while read -r source target mode; do
    mkdir -p ".$target"
    mount --bind -o "${mode:-ro}" "$source" ".$target"
done <"$folder/mounts"
rm -rf .dockerenv usr/bin/docker* usr/bin/nvidia-smi etc/apt/sources.list* etc/apt/apt.conf.d etc/pip.conf etc/uv
rm -f usr/{s,}bin/{halt,poweroff,reboot,shutdown,systemctl}
rm -f var/lib/man-db/auto-update # Indexing the manual pages would take seconds after each package.
mkdir -p etc/apt/apt.conf.d etc/systemd/system
cp -RP "$folder"/files/. .

echo "127.0.0.1 localhost" >etc/hosts
echo "${1%/*} $name" >>etc/hosts
cat "$folder/hosts" >>etc/hosts
: >etc/resolv.conf
: >etc/profile
: >etc/bash.bashrc
sed -i '/^[^:]*:[^:]*:1000:/d' etc/passwd etc/group
echo 'ubuntu:*:1000:1000::/home/ubuntu:/bin/bash' >>etc/passwd
echo 'ubuntu:x:1000:' >>etc/group
echo 'ubuntu ALL=(ALL) NOPASSWD:ALL' >etc/sudoers.d/ubuntu
echo 'ubuntu:*:20000:0:99999:7:::' >>etc/shadow
touch home/ubuntu/.bashrc
chown -R 1000:1000 home/ubuntu
chmod 600 etc/ssh/rig_host_key

mkdir .old
pivot_root . .old
umount -l /.old
cd /
exec env -i /usr/local/bin/rig-init
