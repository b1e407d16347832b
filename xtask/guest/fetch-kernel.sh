#!/bin/bash
# fetch-kernel.sh SUITE ARCHITECTURE
# Leaves the suite's cloud kernel in the current folder: vmlinuz, all its modules as the disk modules.img, the
# drivers for a disk in initramfs/, loop.ko, overlay.ko and sch_netem.ko.
set -euo pipefail
PATH=$PATH:/usr/sbin
. "$(dirname "$0")/debian.sh"

use_suite "$1" "$2"
image=$(dependencies "linux-image-cloud-$2" linux-image-)
release=${image#linux-image-}
rm -rf root
mkdir -p root/usr/lib initramfs
ln -s usr/lib root/lib
# Newer suites keep the kernel and its modules in packages of their own.
for package in "$image" $(dependencies "$image" 'linux-(binary|modules)-'); do
  unpack "$package" root
done
mv "$(find root -type f -name 'vmlinuz*' -print -quit)" vmlinuz
depmod --basedir root "$release"

modules() {
  modprobe --dirname "$PWD/root" --set-version "$release" --show-depends --all "$@" | awk '$1 == "insmod" && !seen[$2]++ {print $2}'
}
# Numbered in load order.
order=10
for module in $(modules virtio_pci virtio_blk); do
  xz --decompress --stdout --force "$module" >"initramfs/$order.ko"
  order=$((order + 1))
done
for module in loop overlay sch_netem; do
  xz --decompress --stdout --force "$(modules $module)" >$module.ko
done

mke2fs -q -F -t ext4 -O ^has_journal -d root/usr/lib/modules modules.img 512M
rm -rf root apt
