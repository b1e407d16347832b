#!/bin/bash
# Builds the guest's disk, and a kernel and boot modules per series, in the current folder.
# Runs as root. What a node needs beyond Debian's packages is added at boot, not here.
set -euo pipefail
kubelet=$1
export DEBIAN_FRONTEND=noninteractive

packages=(
  containerd runc crun containernetworking-plugins iptables iproute2 procps kmod openssh-server
  systemd dbus dmsetup e2fsprogs xfsprogs btrfs-progs bpftool bpftrace libbpf-tools
)
declare -A kernels=([6.1]=linux-image-cloud-amd64 [6.12]=linux-image-6.12-cloud-amd64)

rm -rf root
debootstrap --variant=minbase bookworm root
read -r _ mirror _ <root/etc/apt/sources.list
echo "deb $mirror-security bookworm-security main" >>root/etc/apt/sources.list
echo force-unsafe-io >root/etc/dpkg/dpkg.cfg.d/no-fsync
# Keeps packages from starting their daemons on the build machine.
install -m755 <(printf '#!/bin/sh\nexit 101\n') root/usr/sbin/policy-rc.d
chroot root apt-get update
chroot root apt-get install --yes --no-install-recommends "${packages[@]}"
chroot root apt-get clean
install "$kubelet" root/usr/bin/kubelet

for series in "${!kernels[@]}"; do
  # Unpacked, not installed: installing would build an initramfs that nothing uses.
  package=$(chroot root apt-cache depends "${kernels[$series]}" | sed -n 's/.*Depends: \(linux-image.*\)/\1/p')
  release=${package#linux-image-}
  chroot root apt-get download "$package"
  dpkg-deb --fsys-tarfile root/"$package"_*.deb | tar --extract --keep-directory-symlink --directory root
  rm root/"$package"_*.deb
  chroot root depmod "$release"
  mv "root/boot/vmlinuz-$release" "vmlinuz-$series"

  # The initramfs holds the disk driver, numbered in load order.
  mkdir -p "initramfs-$series"
  order=10
  chroot root modprobe --set-version "$release" --show-depends --all virtio_pci virtio_blk |
    sed -n 's/^insmod \([^ ]*\).*/\1/p' | while read -r module; do
    xz --decompress --stdout --force "root$module" >"initramfs-$series/$order.ko"
    order=$((order + 1))
  done
done

mke2fs -q -F -t ext4 -O ^has_journal -d root disk.img 12G
rm -rf root
chown -R --reference=. .
