#!/bin/bash
# Leaves Debian's arm64 kernels, their loop driver, and busybox for 64 and 32 bits in the current folder.
set -euo pipefail
declare -A kernels=([6.1]=linux-image-cloud-arm64 [6.12]=linux-image-6.12-cloud-arm64)

# Lists of its own, so that this machine does not have to take on another architecture.
mkdir -p apt/lists/partial apt/cache
: >apt/status
apt=(-o Dir::State::lists="$PWD/apt/lists" -o Dir::State::status="$PWD/apt/status" -o Dir::Cache="$PWD/apt/cache"
  -o APT::Architecture=arm64 -o APT::Architectures=arm64,armhf)
# One unreachable source fails the update, though the others may hold all that is needed.
apt-get "${apt[@]}" update || true

unpack() {
  rm -rf package ./*.deb
  apt-get "${apt[@]}" download "$1"
  dpkg-deb --extract ./*.deb package
}

for series in "${!kernels[@]}"; do
  unpack "$(apt-cache "${apt[@]}" depends "${kernels[$series]}" | sed -n 's/.*Depends: \(linux-image.*\)/\1/p')"
  mv package/boot/vmlinuz-* "vmlinuz-$series"
  xz --decompress --stdout --force "$(find package -name 'loop.ko*')" >"loop-$series.ko"
done
for architecture in arm64 armhf; do
  unpack "busybox-static:$architecture"
  mv "$(find package -type f -path '*bin/busybox')" "busybox-$architecture"
done
rm -rf apt package ./*.deb
