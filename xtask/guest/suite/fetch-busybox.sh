#!/bin/bash
# fetch-busybox.sh ARCHITECTURE
# Leaves Debian's static busybox in the current folder.
set -euo pipefail
. "$(dirname "$0")/../debian.sh"

use_suite bookworm "$1"
unpack busybox-static root
mv "$(find root -type f -path '*bin/busybox')" busybox
rm -rf root apt
