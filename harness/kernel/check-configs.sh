#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Build the abstractions, the drivers and the samples in each variant of the smallest kernel that
# can hold them. A warning is a failure. ONLY picks variants, by name or by pattern.

export ARCH=${ARCH:-riscv64} FLAVOUR=variants
# shellcheck source=harness/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=harness/kernel/config.sh
source "$CHECKOUT/harness/kernel/config.sh"

# Each line has a name, how far to build, the state of the drivers and samples, and more options.
# One tree serves all. Those that change most of the kernel come first, and stop before linking.
VARIANTS="
no-net             compile  n  NET=n
no-abstractions    compile  n  RUST_NET_ABSTRACTIONS=n
core-only          compile  m  PCI=n INET=n SAMPLE_RUST_FORWARDER=n
tunnel-only        compile  m  PCI=n IPV6=n SAMPLE_RUST_FORWARDER=n
no-inet/modules    link     m  INET=n
no-inet/built-in   link     y  INET=n
no-ipv6/built-in   link     y  IPV6=n
no-ipv6/modules    link     m  IPV6=n
ipv6/modules       link     m
ipv6/built-in      link     y
ipv6/off           link     n
"
NEEDED=(64BIT MMU MODULES MODULE_UNLOAD RUST PCI NET INET IPV6 NETDEVICES CONFIGFS_FS SAMPLES
	SAMPLES_RUST)
# Else riscv64 has EFI.
[[ $GUEST_ARCH != riscv64 ]] || NEEDED+=(NONPORTABLE)

out=$BUILD/$FLAVOUR

# settings NAME=VALUE...
settings() {
	printf 'CONFIG_%s\n' "$@" | sed -E 's/(.*)=n$/# \1 is not set/'
}

# configure STATE OPTION...: ask for all that is ours, and let Kconfig drop what it must.
configure() {
	local card=$1 tunnel=$1 lost

	settings "${NEEDED[@]/%/=y}" "${modules[@]/%/=$1}" >"$out/all.config"
	settings RUST=y "${@:2}" >"$out/variant.config"
	merge_config "/build/$FLAVOUR/wanted.config" /build/src/kernel/configs/tiny{-base,}.config \
		"/build/$FLAVOUR"/{all,variant}.config || return
	kbuild KCONFIG_ALLCONFIG=wanted.config allnoconfig || return

	[[ " $* " != *" PCI=n "* ]] || card=n
	[[ " $* " != *" INET=n "* ]] || tunnel=n
	lost=$(settings RUST=y RUST_{E1000,IGB}="$card" RUST_UDPTUN="$tunnel" SAMPLE_RUST_NETDEV="$1" \
		"${@:2}" | lost_settings "$out/.config")
	[[ -z $lost ]] || { echo "error: these options did not stick: $lost"; return 1; }
}

# build HOW STATE OPTION...
build() {
	local targets=(vmlinux modules)

	configure "${@:2}" || return
	if [[ $1 == compile ]]; then
		targets=(prepare samples/rust/)
		! grep -q ^CONFIG_RUST_UDPTUN= "$out/.config" || targets+=(drivers/net/rust_udptun/)
	fi
	kbuild KRUSTFLAGS=-Dwarnings "${targets[@]}" 2>&1 | tee "$out/build.log" &&
		! grep -q -i -E '(^|: )warning' "$out/build.log"
}

chosen() {
	local pattern

	for pattern in "${patterns[@]}"; do
		# shellcheck disable=SC2053
		[[ $1 != $pattern && $1 != $pattern/* ]] || return 0
	done
	return 1
}

read -r -a patterns <<<"${ONLY:-*}"
plan=()
while read -r name rest; do
	[[ -z $name ]] || ! chosen "$name" || plan+=("$name $rest")
done <<<"$VARIANTS"
((${#plan[@]})) ||
	die "no variant is named $ONLY; there are $(cut -d ' ' -f 1 <<<"$VARIANTS" | xargs)"

"$CHECKOUT/harness/root/root.sh"
lock "$BUILD/src"
"$CHECKOUT/harness/overlay/tree.sh"
mkdir -p "$out"
mapfile -t modules < <(sed -n 's/^+config //p' "$CHECKOUT/patches/samples/rust/Kconfig.diff")
modules+=(RUST_E1000 RUST_IGB RUST_UDPTUN)

for line in "${plan[@]}"; do
	read -r -a words <<<"$line"
	name=${words[0]}
	step "Building $name for $GUEST_ARCH" "$out/${name/\//.}.log" build "${words[@]:1}"
	ours=$(printf 'CONFIG_%s=\n' "${modules[@]}" |
		grep -F -f - "$out/.config" | sed 's/^CONFIG_//' | xargs) || true
	echo "ok $name${ours:+: $ours}"
done
echo "${#plan[@]} variants built with no warning"
