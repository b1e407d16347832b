#!/bin/bash
# Builds the guest's disk in the current folder. Runs as root.
# Kernels come by themselves, and what a node needs beyond Debian's packages is added at boot.
set -euo pipefail
. "$(dirname "$0")/debian.sh"
kubelet=$1
export DEBIAN_FRONTEND=noninteractive

packages=(
  containerd runc crun containernetworking-plugins iptables iproute2 procps kmod openssh-server
  systemd dbus dmsetup e2fsprogs xfsprogs btrfs-progs bpftool bpftrace libbpf-tools patchelf
)

rm -rf root
echo "    Unpacking Debian"
debootstrap --variant=minbase bookworm root >build.log
echo force-unsafe-io >root/etc/dpkg/dpkg.cfg.d/no-fsync
# Keeps packages from starting their daemons on the build machine.
install -m755 <(printf '#!/bin/sh\nexit 101\n') root/usr/sbin/policy-rc.d
echo "    Installing the container runtimes and tools"
{
  chroot root apt-get update
  chroot root apt-get install --yes --no-install-recommends "${packages[@]}"
  chroot root apt-get clean
} >>build.log 2>&1 || { tail -n 30 build.log >&2; exit 1; }
install "$kubelet" root/usr/bin/kubelet
# The first suite that has containerd 2.
use_suite forky amd64
unpack containerd root/opt/containerd-2
# Bookworm's crun refuses the specs of containerd 2, and its runc hands its own raised limit on files to containers.
use_suite trixie amd64
for package in crun runc libc6; do
  unpack $package root/opt/containerd-2
done
usr=/opt/containerd-2/usr
mv root$usr/sbin/runc root$usr/bin
libc=$usr/lib/x86_64-linux-gnu
chroot root patchelf --set-interpreter $libc/ld-linux-x86-64.so.2 --set-rpath $libc $usr/bin/{crun,runc}
mkdir -p root/usr/lib/modules

echo "    Writing the disk"
mke2fs -q -F -t ext4 -O ^has_journal -d root disk.img 12G
rm -rf root apt
chown -R --reference=. .
