#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# test.sh [NAMES [--stress]]: build the debug kernel and the modules for Debian's, then run
# the tests of those names, or all.

chosen=${FLAVOUR-}
# shellcheck source=harness/lib.sh
source "$(dirname "$0")/../lib.sh"

need_guest
[[ $GUEST_ARCH == x86_64 || -z ${2-} ]] || die "the stress runs need ARCH=x86_64"
# On arm64 the perf flavour has what the tests need.
[[ $chosen || $GUEST_ARCH == arm64 ]] || FLAVOUR=debug

read -r -a names <<<"${1-}"
# A guest spends a third of its time waiting for a link or a timer.
options=(--flavour "$FLAVOUR" --jobs "${JOBS:-$(($(nproc) + 1))}" --dma "${DMA:-direct}"
	${DRIVER:+--driver "$DRIVER"} ${NIC:+--nic "$NIC"} ${SEED:+--seed "$SEED"} "${@:2}")
if [[ ${chosen:-stock} == stock ]] && has_stock; then
	options+=(--stock)
fi

build() {
	FLAVOUR=$1 "$CHECKOUT/harness/kernel/kernel.sh" && return
	printf 'FAIL build\n0 passed, 1 failed\n'
	exit 1
}

build "$FLAVOUR"
others=$(in_root python3 -m suite.run "${options[@]}" --other-flavours -- "${names[@]}")
for flavour in $others; do
	build "$flavour"
done
# Bochs boots Debian's kernel.
[[ -z ${2-} || "$FLAVOUR $others" != *stock* ]] ||
	"$CHECKOUT/harness/root/extras.sh" bochs bochs-term bochsbios vgabios isolinux \
		syslinux-common xorriso
[[ -z ${2-} || $FLAVOUR != debug ]] || "$CHECKOUT/harness/suite/planted/build.sh"
in_root python3 -m suite.run "${options[@]}" -- "${names[@]}"
