#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# small.sh VERSION DIRECTORY: build the packages that are not the kernel's. Runs in the Debian root.

set -euo pipefail
umask 022

version=$1
directory=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# pack NAME ARCHITECTURE: pack $work/NAME, with the other fields of its control file from the input.
pack() {
	mkdir -p "$work/$1"/{DEBIAN,usr/share/doc/"$1"}
	echo "License: GPL-2.0; see /usr/share/common-licenses/GPL-2" \
		>"$work/$1/usr/share/doc/$1/copyright"
	{
		printf '%s\n' "Package: $1" "Version: $version" "Architecture: $2" \
			"Maintainer: user <user@rust-net>" "Section: net" "Priority: optional"
		cat
	} >"$work/$1/DEBIAN/control"
	dpkg-deb --root-owner-group --build "$work/$1" "$directory" >/dev/null
}

make -s -C iproute2 O="$work/objects" CC=clang DESTDIR="$work/iproute2-udptun" install
pack iproute2-udptun "$(dpkg --print-architecture)" <<END
Depends: iproute2, libc6
Description: plug-in that teaches ip the udptun tunnel
 With it, "ip link" can create, change and show devices of type udptun,
 which the kernel module rust_udptun provides.
END

# udev loads both drivers for a card, the C one first. A file of this name in /etc overrides ours.
mkdir -p "$work"/rust-e1000-default/{DEBIAN,usr/lib/modprobe.d}
echo "softdep e1000 pre: rust_e1000" >"$work/rust-e1000-default/usr/lib/modprobe.d/rust_e1000.conf"
echo "activate-noawait update-initramfs" >"$work/rust-e1000-default/DEBIAN/triggers"
pack rust-e1000-default all <<END
Depends: kmod
Description: prefer rust_e1000 to the C driver e1000
 Loads rust_e1000 before e1000, so that it gets every card that it knows.
 The C driver keeps the others, and all cards on a kernel without rust_e1000.
END
