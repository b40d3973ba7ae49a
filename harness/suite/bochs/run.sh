#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# run.sh CONSOLE: boot Debian's kernel in Bochs, with two of its e1000 cards on one cable. Runs in
# the Debian root, in a network namespace of its own.

set -euo pipefail

here=$(realpath "$(dirname "$0")")
work=$(mktemp -d -p /build run.XXXXXX)
trap 'jobs -p | xargs -r kill; rm -rf "$work"' EXIT
cd "$work"

mkdir -p initramfs/{dev,modules,proc,sys} disc
cp /usr/bin/busybox "$here/init" initramfs
installed=/build/stock/installed
modprobe -d $installed -S "$(ls $installed/lib/modules)" --show-depends -a rust_e1000 e1000 |
	awk '$1 == "insmod" { print 100 + NR, $2 }' |
	while read -r number module; do
		xz -dcf <"$module" >"initramfs/modules/$number.ko"
	done
(cd initramfs && find . | busybox cpio -o -H newc 2>/dev/null) >disc/initrd

cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 disc
cp /build/stock/arch/x86/boot/bzImage disc/linux
echo "default linux initrd=initrd console=ttyS0,115200 loglevel=7 oops=panic" \
	"mitigations=off cryptomgr.notests rodata=off" >disc/isolinux.cfg
xorriso -as mkisofs -quiet -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table \
	-o disc.iso disc 2>/dev/null

# A card receives on its port and sends to the next.
ip link set lo up
socat -u UDP4-RECV:40001,bind=127.0.0.1 UDP4-SENDTO:127.0.0.1:40002 &
socat -u UDP4-RECV:40003,bind=127.0.0.1 UDP4-SENDTO:127.0.0.1:40000 &

# A model of CPU with several cores describes itself in a way that makes Linux warn.
cat >bochsrc <<END
config_interface: textconfig
display_library: term
log: $1.log
panic: action=fatal
megs: 256
cpu: model=athlon64_venice, ips=200000000, reset_on_triple_fault=0
clock: sync=none
sound: driver=dummy
vgaromimage: file=/usr/share/vgabios/vgabios.bin
pci: enabled=1, chipset=i440fx
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=$1
e1000: card=0, enabled=1, mac=00:00:5e:00:53:00, ethmod=socket, ethdev=40000
e1000: card=1, enabled=1, mac=00:00:5e:00:53:01, ethmod=socket, ethdev=40002
END
# Bochs takes the guest's power-off for a failure, so only the console tells.
TERM=vt220 timeout 3600 bochs -f bochsrc </dev/null >/dev/null || true
