#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Build what is out of date, and measure the drivers beside their C peers.

# shellcheck source=harness/lib.sh
source "$(dirname "$0")/../lib.sh"

[[ $GUEST_ARCH == x86_64 ]] || die "the benchmarks need ARCH=x86_64"
read -r -a cases <<<"${ONLY-}"
"$CHECKOUT/harness/kernel/kernel.sh"
"$CHECKOUT/harness/bench/twin/build.sh"
say "Measuring; the results go to $BUILD/bench"
in_root python3 -m bench.run --flavour "$FLAVOUR" ${NIC:+--nic "$NIC"} \
	--cpus "${CPUS:-2}" --dma "${DMA:-direct}" --quick "${QUICK:-0}" --profile "${PROFILE:-0}" \
	--append="${APPEND-}" ${ROUNDS:+--rounds "$ROUNDS"} --extra-config="${EXTRA_CONFIG-}" \
	-- "${cases[@]}"
