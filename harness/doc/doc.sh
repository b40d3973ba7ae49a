#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Build Documentation/rust with the kernel's Sphinx set-up, and the kernel crate's rustdoc. Fail on
# a warning about our files.

# shellcheck source=harness/lib.sh
source "$(dirname "$0")/../lib.sh"

out=$BUILD/$FLAVOUR
html=$out/Documentation/output/rust

rustdoc() {
	rm -f "$out/rustdoc.stamp"
	kbuild rustdoc || return
	# Links to C headers must work outside the Debian root.
	find "$html/rustdoc/kernel" -name '*.html' -exec \
		sed -i "s|<a href=\"/build/src/|<a href=\"$BUILD/src/|g" {} + &&
		touch "$out/rustdoc.stamp"
}

# Every page is read again (-E), or the warnings of an earlier run would not be repeated.
sphinx() {
	local release

	release=$(<"$out/include/config/kernel.release")
	in_root srctree=/build/src KERNELVERSION="$release" KERNELRELEASE="$release" \
		SPHINXOPTS="-E -t rustdoc" /build/src/tools/docs/sphinx-build-wrapper htmldocs \
		--sphinxdirs=rust --builddir="/build/$FLAVOUR/Documentation/output"
}

# The tunnel's guide is built alone, as the rest of Documentation/networking takes long.
guide() {
	in_root sphinx-build -E -W -C -D root_doc=udptun -D include_patterns=udptun.rst \
		/build/src/Documentation/networking "/build/$FLAVOUR/Documentation/output/udptun"
}

"$CHECKOUT/harness/root/extras.sh" python3-sphinx
"$CHECKOUT/harness/kernel/kernel.sh" -s prepare
lock "$BUILD/src"
# kbuild would document every crate again, core included, even if only a page has changed.
[[ -d $html/rustdoc && $out/rustdoc.stamp -nt $out/rust/kernel.o ]] ||
	step "Running rustdoc" "$out/rustdoc.log" rustdoc
step "Running Sphinx" "$out/sphinx.log" sphinx
step "Running Sphinx on the tunnel's guide" "$out/guide.log" guide
in_root python3 -m doc.doc_warnings "/build/$FLAVOUR"/{rustdoc,sphinx}.log

echo "The manual:    file://$html/net/index.html"
echo "The tunnel:    file://${html%/*}/udptun/udptun.html"
echo "The reference: file://$html/rustdoc/kernel/net/index.html"
