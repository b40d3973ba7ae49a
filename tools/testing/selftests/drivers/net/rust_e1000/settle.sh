#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Stands in for ip(8), for tests that send at once after a change that restarts a card.

PATH=${PATH#*:}
case "$*" in
"link set"*) ip "$@" || exit ;;
*) exec ip "$@" ;;
esac

for address in "$LOCAL_V4" "$REMOTE_V4"; do
	for _ in 1 2 3 4 5 6; do
		ping -q -c 1 -i 0.2 -w 10 "$address" >/dev/null && break
	done
done
