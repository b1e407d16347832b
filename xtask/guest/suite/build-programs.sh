#!/bin/bash
# build-programs.sh ARCHITECTURE SOURCES [GO]
# Leaves static programs for the kernel suite in bin/ of the current folder: those in C with a certificate in opt/, or
# with Go's prefix those in Go.
set -euo pipefail
. "$(dirname "$0")/../debian.sh"
architecture=$1 sources=$2
mkdir -p bin opt

if [ $# = 3 ]; then
  for name in greet shop; do
    CGO_ENABLED=0 GOARCH=$architecture GOCACHE=$PWD/go "$3/bin/go" build -ldflags='-s -w' -o bin/$name-go "$sources/$name.go"
  done
  rm -rf go
  exit
fi

if [ "$architecture" = arm64 ]; then triple=aarch64-linux-gnu; else triple=x86_64-linux-gnu; fi
use_suite bookworm "$architecture"
unpack libssl-dev root
$triple-gcc -O2 -static "$sources/greet.c" -o bin/greet-c
# The linker warns of name lookups, which this program never makes.
$triple-gcc -O2 -static -Iroot/usr/include -Iroot/usr/include/$triple "$sources/shop.c" -Lroot/usr/lib/$triple \
  -lssl -lcrypto -Wl,--no-warnings -o bin/shop-c
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shop -days 3650 \
  -keyout opt/tls.key -out opt/tls.crt 2>/dev/null
rm -rf root apt
