#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Do as a stranger would, in a clean Debian 13: clone the last commit, build the DKMS package,
# install it, upgrade the kernel and remove it. An emulated guest compiles too slowly, so apt runs
# in a chroot, and that root is booted for the traffic. ONLY names steps to run again.

# shellcheck source=harness/lib.sh
source "$(dirname "$0")/../lib.sh"

STEPS=(bootstrap clone unfit boot-unfit backport install boot-live upgrade boot-upgraded break
	rebuild boot-rebuilt remove)
work=$BUILD/check-dkms

boot() {
	in_root python3 -m deb.boot --timeout "${TIMEOUT:-3600}" /build/check-dkms "$@"
}

# stranger TITLE STEP: run a step of stranger.sh in the clean Debian.
stranger() {
	ROOT=$work/guest step "$1" "$work/$2.log" in_root harness/deb/stranger.sh "$2"
}

run() {
	case $1 in
	bootstrap)
		as_root rm -rf --one-file-system "$work/guest"
		step "Making a clean Debian 13" "$work/bootstrap.log" new_debian "$work/guest"
		cp -L --remove-destination /etc/resolv.conf /etc/hosts "$work/guest/etc"
		stranger "Installing its own kernel" prepare
		;;
	clone)
		rm -rf "$work/guest/root/clone" "$work/clone"
		git clone --quiet "file://$CHECKOUT" "$work/guest/root/clone"
		ln -s guest/root/clone "$work/clone"
		stranger "Packaging commit $(git -C "$work/clone" log -1 --format='%h (%s)')" package
		;;
	unfit) stranger "Installing the packages on a kernel that does not fit" unfit ;;
	boot-unfit) boot --pack unfit ;;
	backport)
		stranger "Removing them, and installing an older kernel from backports" backport
		boot --pack
		;;
	install) stranger "Installing the packages, and the source that they ask for" install ;;
	boot-live)
		stranger "Collecting what they installed" export
		boot live
		;;
	upgrade) stranger "Upgrading the kernel, and building a driver of one's own" upgrade ;;
	boot-upgraded) boot --pack upgraded ;;
	break) stranger "Making the build fail while a kernel is installed" break ;;
	rebuild) stranger "Upgrading the package, with metadata kept and in the headers" rebuild ;;
	boot-rebuilt) boot --pack rebuilt ;;
	remove)
		stranger "Removing the older kernel, then the packages" remove
		rm -f "$work/disk"
		;;
	esac
}

read -r -a steps <<<"${ONLY:-${STEPS[*]}}"
for name in "${steps[@]}"; do
	[[ " ${STEPS[*]} " == *" $name "* ]] || die "no step is named $name; there are ${STEPS[*]}"
done
[[ $GUEST_ARCH == x86_64 ]] || die "this check is for x86-64 only"
[[ ${steps[0]} == bootstrap || -d $work/guest ]] || die "there is no earlier run to go on from"

"$CHECKOUT/harness/root/extras.sh" e2fsprogs
lock "$work"
mkdir -p "$work" "$CACHE/downloads/apt/partial"
say "The logs go to $work"
for name in "${steps[@]}"; do
	start=$SECONDS
	run "$name"
	echo "ok $name ($((SECONDS - start)) s)"
done
