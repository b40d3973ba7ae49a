#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Build the Debian packages, and leave them in $BUILD/packages.

FLAVOUR=deb
# shellcheck source=harness/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=harness/kernel/config.sh
source "$CHECKOUT/harness/kernel/config.sh"

out=$BUILD/deb
packages=$BUILD/packages

# Keep all that the user's configuration says, but turn on Rust and the drivers.
configure_from() {
	local new=$out/.config.new name lost
	local drivers=(RUST_E1000 RUST_IGB RUST_UDPTUN)
	local needed=(NET INET NETDEVICES PCI RUST "${drivers[@]}")
	local edit=("$BUILD/src/scripts/config" --file "$new" --keep-case)

	mkdir -p "$out"
	zcat --force <"$1" >"$new"
	grep -q '^CONFIG_' "$new" || die "DEB_CONFIG=$1 is not a kernel configuration"
	for name in "${drivers[@]}"; do
		grep -qx "CONFIG_$name=y" "$new" || "${edit[@]}" --module "$name"
	done
	for name in "${needed[@]}"; do
		grep -q "^CONFIG_$name=[ym]" "$new" || "${edit[@]}" --enable "$name"
	done
	# The older way to version symbols cannot read Rust.
	if grep -qx CONFIG_MODVERSIONS=y "$new"; then
		"${edit[@]}" --disable GENKSYMS --enable GENDWARFKSYMS
	fi
	echo "$extras" >"$out/extra.config"
	merge_config /build/deb/.config.new /build/deb/{.config.new,extra.config} >/dev/null
	step "Configuring the kernel from $1" "$out/config.log" \
		kbuild KCONFIG_CONFIG=.config.new olddefconfig

	lost=$(
		for name in "${needed[@]}"; do
			grep -q "^CONFIG_$name=[ym]" "$new" || echo "CONFIG_$name"
		done
		lost_settings "$new" <<<"$extras"
	)
	if [[ $lost ]]; then
		grep -qx CONFIG_RUST=y "$new" ||
			sed -n '/^config RUST$/,/^\thelp/{/^config\|depends/p}' \
				"$BUILD/src/init/Kconfig" >&2
		die "with $1, these options did not stick:"$'\n'"$lost"
	fi
	# Without its stamp, kernel.sh does not take this configuration for its own.
	rm -f "$out/.config.stamp"
	cmp -s "$new" "$out/.config" || cp "$new" "$out/.config"
}

[[ $GUEST_ARCH == x86_64 ]] || die "the packages are for x86-64 only"
extras=$(extra_settings)
[[ -z ${DEB_CONFIG-} || -f $DEB_CONFIG && -r $DEB_CONFIG ]] ||
	die "cannot read DEB_CONFIG=$DEB_CONFIG"
if [[ $KDIR ]]; then
	command -v dh_builddeb >/dev/null || die "with KDIR, this needs debhelper on the host"
	"$CHECKOUT/harness/root/root.sh"
else
	# The second line is for what distributions turn on: signatures, BTF and compression.
	"$CHECKOUT/harness/root/extras.sh" debhelper \
		${DEB_CONFIG:+cpio libdw-dev libssl-dev lz4 pahole zlib1g-dev zstd}
fi

lock "$packages"
[[ ${DEB_CONFIG-} ]] || "$CHECKOUT/harness/kernel/kernel.sh" -s olddefconfig
lock "$BUILD/src"
if [[ ${DEB_CONFIG-} ]]; then
	"$CHECKOUT/harness/overlay/tree.sh"
	configure_from "$DEB_CONFIG"
fi

# With the time in its version, each build is an upgrade of the last.
version=$(kbuild -s kernelversion | tr - '~')+$(date -u +%Y%m%d.%H%M%S)-1
# The kernel asks for GCC and for libraries that only some configurations use.
step "Building the kernel's packages" "$out/build.log" \
	kbuild bindeb-pkg KDEB_PKGVERSION="$version" KDEB_CHANGELOG_DIST=trixie \
	KDEB_COMPRESS=zstd DPKG_FLAGS=--no-check-builddeps
grep -A 20 -E '^warning|: warning: objtool|[0-9]: warning:' "$out/build.log" >&2 || true

rm -rf "$packages.new"
mkdir "$packages.new"
# The third package, linux-libc-dev, would replace the distribution's.
find "$BUILD" -maxdepth 1 -regex ".*/linux-\(image\|headers\)-[^/]*" -name "*_${version}_*.deb" \
	-exec mv -t "$packages.new" {} +
rm -f "$BUILD"/linux-*.{deb,buildinfo,changes}
in_root harness/deb/pack.sh /build/packages.new iproute2-udptun rust-e1000-default >&2
rm -rf "$packages"
mv "$packages.new" "$packages"
say "The packages are ready"
printf '%s\n' "$packages"/*.deb
