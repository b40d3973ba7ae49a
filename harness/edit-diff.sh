#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# edit-diff.sh FILE [COMMAND...]: change our diff to FILE, a file that the kernel already has.
#
# Runs COMMAND, or else $EDITOR, on a patched copy, then rewrites patches/FILE.diff.

# shellcheck source=harness/lib.sh
source "$(dirname "$0")/lib.sh"

file=${1:?usage: $0 FILE [COMMAND...]}
shift
(($#)) || set -- "${EDITOR:-vi}"
original=${KDIR:-$CACHE/linux}/$file
diff=$CHECKOUT/patches/$file.diff
[[ -f $original ]] || die "$original does not exist; 'make kernel' fetches the kernel"
[[ ! -e $KDIR/.rust-net.json ]] || die "$KDIR has the overlay installed; this needs a tree without"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
copy=$work/${file##*/}
cp "$original" "$copy"
[[ ! -e $diff ]] || patch --quiet "$copy" "$diff"
"$@" "$copy"

mkdir -p "$(dirname "$diff")"
if diff -u --label "a/$file" --label "b/$file" "$original" "$copy" >"$diff"; then
	rm "$diff"
fi
