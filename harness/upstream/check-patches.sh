#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Make the patch series, run checkpatch.pl on each patch, and build it with W=1 and Clippy. Link the
# kernel at the end of each series that names tests, and run them on it.
#
# $BUILD/series is a build directory of its own. A tree that has passed is remembered there.

FLAVOUR=debug
# shellcheck source=harness/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=harness/kernel/config.sh
source "$CHECKOUT/harness/kernel/config.sh"

work=$BUILD/series
out=$work/debug
passed=0
failed=0

# verdict NAME LOG STATUS
verdict() {
	if (($3)); then
		echo "FAIL $1"
		grep -v -E '^  [A-Z][A-Z_]+ ' "$2" | tail -n 60 | sed 's/^/        /' || true
		failed=$((failed + 1))
	else
		echo "ok   $1"
		passed=$((passed + 1))
	fi
}

# Everything but our own files, which differ from patch to patch.
copy_tree() {
	local news

	lock "$BUILD/src"
	news=$(in_root rsync -a --delete --link-dest=/build/src --exclude-from=/build/series/ours \
		--exclude='/.overlay' --out-format=%n /build/src/ /build/series/src/)
	# If the base has changed, nothing that has passed on it counts.
	! grep -q -v '/$' <<<"${news:-/}" || rm -f "$work"/passed/*

	# Most of the debug kernel is the same at every step.
	if [[ ! -d $out ]]; then
		cp -aT "$BUILD/debug" "$out.new"
		mv "$out.new" "$out"
	fi
	merge_config /build/series/config /build/debug/.config harness/config/series.config
}

# build STEP ARGUMENT...: fail on any warning.
build() {
	check_out "$1" && compile W=1 "${@:2}"
}

# boot STEP TEST...
boot() {
	check_out "$1" && compile bzImage modules || return
	BUILD=$work in_root harness/kernel/modules.sh debug || return
	# The guest gets the programs that are built for the whole tree, and the files of this step.
	rm -rf "$work/userland"
	cp -al "$BUILD/userland" "$work/userland"
	sed "s,^,$work/userland/opt/linux," "$work/ours" | xargs -d '\n' rm -f
	cp -al "$work/steps/$1"/{Documentation,tools} "$work/userland/opt/linux" || return
	BUILD=$work in_root python3 -m suite.run --nic e1000 -- "${@:2}"
}

# check_out STEP: make the tree and the configuration those of a step.
check_out() {
	local options

	in_root python3 -m upstream check-out "$1" || return
	options=$( (find "$work/steps/$1" -name 'Kconfig*' | sort | xargs cat "$work/config") | cksum)
	if [[ $(cat "$out/.config.stamp" 2>/dev/null) != "$options" ]]; then
		rm -f "$out/.config.stamp"
		cp "$work/config" "$out/.config"
		BUILD=$work kbuild olddefconfig || return
		echo "$options" >"$out/.config.stamp"
	fi
}

compile() {
	BUILD=$work kbuild "$@" 2>&1 | tee "$work/output"
	((PIPESTATUS[0] == 0)) && ! grep -q -i -E '(^|: )warning' "$work/output"
}

build_iproute2() {
	# shellcheck disable=SC2016
	in_root sh -ec 'cd /build/series/iproute2
		git apply /build/patches/*-iproute2/000[1-9]-*.patch
		CC=clang ./configure
		make -j"$(nproc)" CC=clang CCOPTS=-O0 SUBDIRS="lib ip"
		ip/ip link help udptun | grep -w roaming' 2>&1 | tee "$work/output"
	((PIPESTATUS[0] == 0)) && ! grep -q 'udptun.*warning' "$work/output"
}

mkdir -p "$work/passed" "$work/logs"
lock "$work"
"$CHECKOUT/harness/kernel/kernel.sh"
"$CHECKOUT/harness/upstream/patches.sh" --check
(copy_tree)

verdict checkpatch "$work/checkpatch.log" "$(wc -c <"$work/checkpatch.log")"
if [[ ${IPROUTE2-} ]]; then
	"$CHECKOUT/harness/root/extras.sh" pkgconf
	status=0
	build_iproute2 >"$work/logs/iproute2.log" || status=1
	verdict iproute2 "$work/logs/iproute2.log" $status
else
	echo "skip iproute2: name a checkout of it with IPROUTE2=/path to build its series"
fi

while read -r -u 3 job number key name arguments; do
	log=$work/logs/${name/\//-}.log
	status=0
	if [[ ! -e $work/passed/$key ]]; then
		# shellcheck disable=SC2086
		$job "$number" $arguments >"$log" 2>&1 </dev/null && touch "$work/passed/$key" || status=1
	fi
	verdict "$name" "$log" $status
done 3<"$work/plan"

echo "$passed passed, $failed failed"
((failed == 0))
