#!/bin/bash
# Builds a disk with the real programs that the end-to-end tests and the benchmark run, in the current folder. Runs as root.
# It takes tests/programs, Go's prefix, and the prefix of each further Python.
set -euo pipefail
. "$(dirname "$0")/debian.sh"
sources=$1 go=$2
shift 2

rm -rf root
use_suite bookworm amd64
mkdir -p apt/archives/partial root/{dev,opt,tmp}
apt-get "${apt[@]}" -qq install --download-only --no-install-recommends \
  redis-server nginx wrk python3 nodejs default-jdk-headless musl dash perl-base gawk xz-utils bzip2 zstd openssl \
  postgresql-15 mariadb-server-core mariadb-client etcd-server etcd-client nghttp2-client curl >build.log
for package in apt/archives/*.deb; do
  dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory root
done
# Bookworm's is a major version behind.
use_suite forky amd64
unpack prometheus root
# A newer OpenSSL, with the libraries and the loader that it needs. A process takes its name from the link.
use_suite trixie amd64
for package in libssl3t64 libc6 zlib1g libzstd1; do unpack $package root/opt/trixie; done
ln -s usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 root/opt/trixie/python3
/usr/bin/python3 -m pip install --quiet --root-user-action=ignore --target root/usr/lib/python3/dist-packages \
  --python-version 3.11 --only-binary=:all: opentelemetry-proto grpcio
rm -rf apt root/usr/share/{doc,man,locale} root/usr/lib/jvm/*/jmods
# PostgreSQL needs these only to compile queries.
rm -rf root/usr/lib/*/lib{LLVM,z3}* root/usr/lib/postgresql/*/lib/{bitcode,llvmjit*}
printf 'root:x:0:0::/:/bin/sh\npostgres:x:999:0::/:/bin/sh\n' >root/etc/passwd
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
export GOCACHE=$PWD/go
CGO_ENABLED=0 "$go/bin/go" build -ldflags='-s -w' -o root/opt/shop-go "$sources/shop.go"
# Linked as with cgo, it has C's code before its own.
CGO_ENABLED=1 CC=gcc "$go/bin/go" build -ldflags='-s -w -linkmode=external' -o root/opt/hot-go "$sources/hot.go"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shop -days 3650 \
  -keyout root/opt/tls.key -out root/opt/tls.crt 2>>build.log
# PostgreSQL takes a key that root owns and its group may read.
chmod 640 root/opt/tls.key
gcc -O2 "$sources/leak.c" -o root/opt/leak-glibc
musl-gcc -O2 "$sources/leak.c" -o root/opt/leak-musl

mke2fs -q -F -t ext4 -O ^has_journal -m 0 -d root programs.img 1000M
rm -rf root go
chown -R --reference=. .
