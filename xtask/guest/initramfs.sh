#!/busybox sh
# Mounts the disk and the kernel's modules, and unpacks over them the files that xtask left on the transfer drive.
for module in /*.ko; do /busybox insmod "$module" 2>/dev/null; done
/busybox mkdir -p /dev /disk
/busybox mount -t devtmpfs devtmpfs /dev
/busybox mount -t ext4 -o noinit_itable /dev/vda /disk
/busybox mount -t ext4 -o ro /dev/vdc /disk/usr/lib/modules
/busybox tar -x -f /dev/vdb -C /disk
exec /busybox switch_root /disk /usr/local/sbin/guest-init
