#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Fetch Debian's kernel, and build our modules for it with extmod/.

# shellcheck source=harness/lib.sh
source "$(dirname "$0")/../lib.sh"

DRIVERS="rust_e1000 rust_igb rust_udptun rust_forwarder"
DRIVERS+=" rust_netdev rust_present80 rust_tag rust_vxlan"
out=$BUILD/stock

# Debian's kernel is of the release whose source we have, since the metadata is made from that.
fetch() {
	fetch_kernel
	release=$(awk '/^(VERSION|PATCHLEVEL|SUBLEVEL) =/ { print $3 }' "$CACHE/linux/Makefile" |
		paste -s -d .)+deb13-amd64
	debian=stock/$release
	headers=/cache/$debian/usr/src/linux-headers-$release
	mkdir -p "$CACHE/stock"
	(
		lock "$CACHE/stock"
		[[ -d $CACHE/$debian ]] || step "Fetching Debian's kernel $release" "$CACHE/stock.log" \
			in_root harness/stock/fetch.sh "$release"
	)
}

extmod() {
	in_root make -C extmod -j"${JOBS:-$(nproc)}" --no-print-directory HEADERS="$headers" \
		METADATA="/cache/$debian/metadata" "$@"
}

# Debian leaves out this peer of the tunnel, which the tests and the benchmark need.
bareudp() {
	mkdir -p "$out/bareudp" && cp -p "$CACHE/linux/drivers/net/bareudp.c" "$out/bareudp" &&
		echo 'obj-m := bareudp.o' >"$out/bareudp/Kbuild" &&
		in_root make -s -C "$headers" M=/build/stock/bareudp "${STOCK_OPTIONS[@]}"
}

# The modules keep only one CPU busy for much of the time.
build() {
	local status=0

	in_root harness/kernel/userland.sh && bareudp &
	extmod O=/build/stock/modules MODULES="$DRIVERS" "${STOCK_OPTIONS[@]}" || status=$?
	wait $! && return $status
}

(($# == 0)) || die "this needs a kernel that is built here: FLAVOUR=perf or debug"
has_stock || die "FLAVOUR=stock is Debian's kernel for x86_64: it takes no KDIR or EXTRA_CONFIG"

"$CHECKOUT/harness/root/root.sh" bare
"$CHECKOUT/harness/root/root.sh" &
root=$!
# An installation that is left running would outlive our message.
trap wait EXIT
fetch
lock "$BUILD/src"
wait $root
"$CHECKOUT/harness/overlay/tree.sh"
(
	lock "$CACHE/stock"
	[[ -d $CACHE/$debian/metadata ]] || step "Making its Rust metadata" "$CACHE/stock.log" \
		extmod metadata SOURCE=/cache/linux
)

[[ $(cat "$out/release" 2>/dev/null) == "$release" ]] || in_root rm -rf /build/stock
mkdir -p "$out"
echo "$release" >"$out/release"
step "Building the modules for it" "$out/build.log" build
grep -v 'warning: pahole version' "$out/build.log" | grep -i -A 20 -E '^warning|: warning:' >&2 ||
	true
in_root harness/stock/install.sh "$release" >&2
