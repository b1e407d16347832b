#!/bin/bash
# Builds a disk with the real programs that the tests of stacks run, in the current folder. Runs as root.
# It takes tests/programs, Go's prefix, and the prefix of each further Python.
set -euo pipefail
. "$(dirname "$0")/debian.sh"
sources=$1 go=$2
shift 2

rm -rf root
use_suite bookworm amd64
mkdir -p apt/archives/partial root/{dev,opt}
apt-get "${apt[@]}" -qq install --download-only --no-install-recommends \
  redis-server nginx wrk python3-minimal nodejs default-jdk-headless musl dash perl-base gawk xz-utils bzip2 zstd openssl >build.log
for package in apt/archives/*.deb; do
  dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory root
done
rm -rf apt root/usr/share/{doc,man,locale} root/usr/lib/jvm/*/jmods
echo 'root:x:0:0::/:/bin/sh' >root/etc/passwd
echo 'root:x:0:' >root/etc/group
# A runtime mounts these.
touch root/etc/{hostname,hosts,resolv.conf}

cp "$sources"/* root/opt
for prefix in "$@"; do
  python=$(basename "$(realpath "$prefix/bin/python3")")
  mkdir -p "root/opt/$python"/{bin,"lib/$python/lib-dynload"}
  strip --strip-debug "$prefix/bin/$python" -o "root/opt/$python/bin/$python"
  cp -r "$prefix/lib/$python"/{*.py,encodings} "root/opt/$python/lib/$python"
done
CGO_ENABLED=0 GOCACHE=$PWD/go "$go/bin/go" build -ldflags='-s -w' -o root/opt/hot-go "$sources/hot.go"
gcc -O2 "$sources/leak.c" -o root/opt/leak-glibc
musl-gcc -O2 "$sources/leak.c" -o root/opt/leak-musl

mke2fs -q -F -t ext4 -O ^has_journal -m 0 -d root programs.img 500M
rm -rf root go
chown -R --reference=. .
