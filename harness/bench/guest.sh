#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# guest.sh ARGUMENT...: make the guest's second card the far end, and measure the first.

set -euo pipefail

cards=()
for device in /sys/bus/pci/devices/*; do
	[[ $(<"$device/class") != 0x020000 ]] || cards+=("$device")
done

echo none >"${cards[0]}/driver_override"
modprobe "$(modprobe --resolve-alias "$(<"${cards[1]}/modalias")" | grep -v ^rust_)"
ip netns add far
ip link set "$(ls "${cards[1]}/net")" netns far name far0 addrgenmode none

cd "$(dirname "$0")/.."
exec python3 -m bench.measure --card "${cards[0]##*/}" --far "ip netns exec far" \
	--far-device far0 "$@"
