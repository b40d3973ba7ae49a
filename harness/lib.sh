# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Paths and functions shared by the scripts that run on the host.

set -euo pipefail

CHECKOUT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
CACHE=$(realpath -m "${CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rust-net}")
ROOT=$CACHE/root
KDIR=${KDIR:+$(realpath -m "$KDIR")}
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg
MMDEBSTRAP_OPTIONS=(--mode=root --aptopt='APT::Sandbox::User "root"' --aptopt='Acquire::Retries "3"')
mapfile -t STOCK_OPTIONS < <(grep -v '^#' "$CHECKOUT/harness/stock/options")

# Standard output belongs to the guest, so messages go to standard error.
say() {
	echo "==> $*" >&2
}

die() {
	echo "error: $*" >&2
	exit 1
}

# Our name for the architecture, and kbuild's if it is not the host's. ARCH itself is not passed on.
case ${ARCH:-x86_64} in
x86_64 | x86) GUEST_ARCH=x86_64 CROSS_ARCH= ;;
arm64 | aarch64) GUEST_ARCH=arm64 CROSS_ARCH=arm64 ;;
riscv64 | riscv) GUEST_ARCH=riscv64 CROSS_ARCH=riscv ;;
*) die "ARCH must be x86_64, arm64 or riscv64, not '$ARCH'" ;;
esac

# Debian's kernel takes the place of one that we build only if nothing about that was asked for.
has_stock() {
	[[ $GUEST_ARCH == x86_64 && -z $KDIR && -z ${EXTRA_CONFIG-} ]]
}
has_stock || PREFERRED=
FLAVOUR=${FLAVOUR:-${PREFERRED:-perf}}

# Each kernel tree has its own build directory, with one inside for each other architecture.
BUILD=$(realpath -m "${BUILD:-$CACHE/build${KDIR:+-$(cksum <<<"$KDIR" | cut -d' ' -f1)}}")
[[ -z $CROSS_ARCH ]] || BUILD=${BUILD%/"$GUEST_ARCH"}/$GUEST_ARCH
export CHECKOUT CACHE ROOT FLAVOUR KDIR BUILD GUEST_ARCH
mkdir -p "$CACHE" "$BUILD"

# need_guest: refuse, before anything is built, a guest that we cannot boot.
need_guest() {
	[[ $GUEST_ARCH != riscv64 ]] || die "riscv64 has no guest; try 'make kernel'"
	[[ $GUEST_ARCH == x86_64 || ${DMA-} != iommu ]] || die "DMA=iommu needs ARCH=x86_64"
}

# lock PATH: wait for exclusive use of a part of the cache, until this shell exits.
lock() {
	local fd

	exec {fd}>"$1.lock"
	flock -n "$fd" || { say "Waiting for another run to release $1"; flock "$fd"; }
}

# step TITLE LOG COMMAND...: run a long command, with a line of progress now and then.
step() {
	local title=$1 log=$2 start=$SECONDS status=0 ticker
	shift 2

	say "$title"
	: >"$log"
	# Not sleep(1), which would outlive the kill and keep our locks.
	while ! read -r -t 20; do
		echo "    $((SECONDS - start)) s: $(tail -n 1 "$log" | cut -c -90)"
	done <> <(:) >&2 &
	ticker=$!
	"$@" >"$log" 2>&1 </dev/null || status=$?
	kill "$ticker"
	if ((status)); then
		grep -v -E '^  [A-Z][A-Z_]+ ' "$log" | tail -n 200 >&2
		die "$title: failed; the whole log is $log"
	fi
}

# as_root COMMAND...: run in a private mount namespace, as root or as root of a user namespace.
as_root() {
	if ((EUID == 0)); then
		unshare --mount "$@"
	else
		unshare --map-auto --map-root-user --mount "$@"
	fi
}

# in_root COMMAND...: run in the Debian root, which sees /checkout, /cache and /build.
in_root() {
	as_root "$CHECKOUT/harness/root/enter.sh" "$@"
}

# apt_install PACKAGE...: install in the Debian root. apt keeps what it has fetched and dpkg what it
# has unpacked, so an interrupted run resumes.
apt_install() {
	# shellcheck disable=SC2016
	in_root DEBIAN_FRONTEND=noninteractive sh -ec '
		dpkg --configure -a || true
		apt-get update
		apt-get install -y --fix-broken
		apt-get install -y --no-install-recommends "$@"
		apt-get clean' sh "$@"
}

# new_debian TARGET OPTION...: make a minimal Debian 13 root, with more options for mmdebstrap.
new_debian() {
	as_root mmdebstrap "${MMDEBSTRAP_OPTIONS[@]}" --variant=apt --format=directory \
		--keyring="$KEYRING" \
		--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' \
		"${@:2}" trixie "$1" ${MIRROR:+"$MIRROR"}
}

# fetch_kernel: have the kernel's source in the cache.
fetch_kernel() (
	lock "$CACHE/linux"
	[[ -d $CACHE/linux ]] || step "Fetching Linux 7.3.y" "$CACHE/linux.log" \
		in_root ${KERNEL_ORG:+KERNEL_ORG="$KERNEL_ORG"} harness/overlay/fetch-kernel.sh
)

# kbuild ARGUMENT...: run the kernel's make for this flavour.
kbuild() {
	local checkout=$CHECKOUT
	local args=(-j"${JOBS:-$(nproc)}" --no-print-directory KBUILD_BUILD_TIMESTAMP=@0
		KBUILD_BUILD_VERSION=1 KBUILD_BUILD_USER=user KBUILD_BUILD_HOST=rust-net
		${CROSS_ARCH:+ARCH="$CROSS_ARCH"} "$@")

	# Clippy is a compiler too, so linting this flavour costs no second build.
	[[ $KDIR ]] || checkout=/checkout
	[[ $FLAVOUR != debug ]] || args+=(CLIPPY=1 CLIPPY_DRIVER="$checkout/harness/clippy.sh")

	if [[ $FLAVOUR == stock ]]; then
		in_root make -C /build/stock/modules/layer "${STOCK_OPTIONS[@]}" "${args[@]}"
	elif [[ $KDIR ]]; then
		# Our variables must not reach kbuild; the user's choice of toolchain must.
		env -u MAKEFLAGS -u MAKELEVEL -u BUILD -u ARCH \
			make -C "$BUILD/src" O="$BUILD/$FLAVOUR" LLVM="${LLVM-1}" "${args[@]}"
	else
		in_root make -C /build/src O="/build/$FLAVOUR" LLVM=1 "${args[@]}"
	fi
}
