#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Lay out the programs that the guest gets on top of Debian: the plug-in for ip, and the selftests
# under /opt/linux. Runs in the Debian root.

set -euo pipefail

userland=/build/userland

cc=clang
triplet=x86_64-linux-gnu
if [[ $GUEST_ARCH == arm64 ]]; then
	triplet=aarch64-linux-gnu
	cc="clang --target=$triplet --sysroot=/cache/root-arm64 -fuse-ld=lld"
fi

rm -rf $userland
mkdir -p $userland/opt/linux
cd /build/src
cp -al --parents -t $userland/opt/linux Documentation/{netlink,networking/udptun.rst} \
	Documentation/rust/net tools/net/ynl tools/testing/selftests/{kselftest,drivers/net} \
	tools/testing/selftests/net/{lib,lib.sh,netdevice.sh,rust_udptun,udp_tunnel_nat.py}

make -s -f /checkout/harness/kernel/helpers.mk O=/build/helpers CC="$cc"
cp -alT /build/helpers $userland/opt/linux/tools/testing/selftests

[[ ! -d /checkout/iproute2 ]] ||
	make -s -C /checkout/iproute2 O=/build/iproute2 CC="$cc" DESTDIR=$userland \
		IP_LIB_DIR=/usr/lib/$triplet/ip install
