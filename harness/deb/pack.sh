#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# pack.sh DIRECTORY PACKAGE...: build some of the packages that are not the kernel's.

set -euo pipefail
umask 022

directory=$(realpath "$1")
cd "$(dirname "$0")/../.."
# With the time as its version, each build is an upgrade of the last.
version=$(date -u +%Y%m%d.%H%M%S)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

RULE=/usr/lib/modprobe.d/rust_e1000.conf

# pack ARCHITECTURE: pack $root as $name, with the other fields of its control file from the input.
pack() {
	mkdir -p "$root/usr/share/doc/$name"
	echo "License: GPL-2.0; see /usr/share/common-licenses/GPL-2" \
		>"$root/usr/share/doc/$name/copyright"
	{
		printf '%s\n' "Package: $name" "Version: $version" "Architecture: $1" \
			"Maintainer: user <user@rust-net>" "Section: net" "Priority: optional"
		cat
	} >"$root/DEBIAN/control"
	chmod -R u=rwX,go=rX,g-s "$root"
	dpkg-deb --root-owner-group --build "$root" "$directory" >/dev/null
}

iproute2_udptun() {
	make -s -C iproute2 O="$work/objects" DESTDIR="$root" install
	pack "$(dpkg --print-architecture)" <<END
Depends: iproute2, libc6
Description: plug-in that teaches ip the udptun tunnel
 With it, "ip link" can create, change and show devices of type udptun,
 which the kernel module rust_udptun provides.
END
}

rust_net_dkms() {
	local source=$root/usr/src/rust-net-$version series

	series=$(sed -n 's/^SERIES=//p' dkms/lib.sh)
	mkdir -p "$source" "$root${RULE%/*}"
	cp -RL dkms drivers extmod include rust "$source"
	mv "$source/dkms/dkms.conf" "$source"
	mv "$source"/dkms/debian/* "$root/DEBIAN"
	mv "$source"/dkms/rust_{e1000,igb}.conf "$root${RULE%/*}"
	rmdir "$source/dkms/debian"
	sed -i "s/@VERSION@/$version/g" "$source/dkms.conf" "$root"/DEBIAN/*
	# Without openssl, DKMS makes no key and signs nothing. A rust-e1000-default that has the
	# kernel's version does not divert our rule.
	pack all <<END
Depends: dkms (>= 3.2), openssl, make, rustc, rust-src, bindgen, xz-utils
Recommends: linux-source-$series
Conflicts: rust-e1000-default (<< 8)
Description: safe Rust network drivers for Linux $series, built by DKMS
 The modules rust_e1000, rust_igb and rust_udptun, and rust_net, the layer on
 which they and drivers of your own stand. None takes a card unless asked.
END
}

# divert ACTION: print the command that sets the rule of rust-net-dkms aside, or puts it back.
divert() {
	echo "dpkg-divert --package $name --$1 --rename --divert $RULE.diverted $RULE"
}

# udev loads both drivers for a card, the C one first. A file of this name in /etc overrides ours.
rust_e1000_default() {
	mkdir -p "$root${RULE%/*}"
	echo "softdep e1000 pre: rust_e1000" >"$root$RULE"
	echo "activate-noawait update-initramfs" >"$root/DEBIAN/triggers"
	printf '%s\n' '#!/bin/sh' "$(divert add)" >"$root/DEBIAN/preinst"
	# shellcheck disable=SC2016
	printf '%s\n' '#!/bin/sh' 'case $1 in remove | abort-install | disappear)' "$(divert remove)" \
		'esac' >"$root/DEBIAN/postrm"
	chmod +x "$root"/DEBIAN/{preinst,postrm}
	pack all <<END
Depends: kmod
Description: prefer rust_e1000 to the C driver e1000
 Loads rust_e1000 before e1000, so that it gets every card that it knows.
 The C driver keeps the others, and all cards on a kernel without rust_e1000.
END
}

for name in "${@:2}"; do
	root=$work/$name
	mkdir -p "$root/DEBIAN"
	"${name//-/_}"
done
