#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# stranger.sh STEP: what "make check-dkms" types in its clean Debian, and what it expects to see.
# Runs there, in a chroot. Each step starts from what the one before it left.

set -euxo pipefail
export DEBIAN_FRONTEND=noninteractive
cd /root

PACKAGES=/root/.cache/rust-net/build/dkms
MODULES=(rust_net rust_e1000 rust_igb rust_udptun)

# succeeds COMMAND...: a command of the package manager must succeed, and leave nothing half done.
succeeds() {
	"$@" 2>&1 | stdbuf -oL tr -d '\r' | tee /tmp/said
	[[ -z $(dpkg --audit) ]]
}

# said COUNT PATTERN: that many lines of the last command's output match.
said() {
	(($(grep -c -e "$2" /tmp/said) == $1))
}

# Set "old" and "new" to the two latest kernels of the series.
find_kernels() {
	local series

	series=$(sed -n 's/^SERIES=//p' clone/dkms/lib.sh)
	source_package=linux-source-$series
	read -r old new < <(apt-cache pkgnames "linux-image-$series." |
		sed -nE 's/^linux-image-([^-]+-amd64)$/\1/p' | sort -V | tail -n 2 | xargs)
	[[ $new ]] || { echo "error: the mirror does not offer two kernels $series.y"; exit 1; }
}

has_signed_modules() {
	local module

	for module in "${MODULES[@]}"; do
		[[ $(modinfo -k "$1" -F vermagic "$module") == "$1 "* ]]
		[[ $(modinfo -k "$1" -F signer "$module") == "DKMS module signing key" ]]
	done
}

has_no_modules() {
	[[ -z $(find "/lib/modules/$1/" -name 'rust_*') ]]
}

# in_initramfs RELEASE MODULE
in_initramfs() {
	lsinitramfs "/boot/initrd.img-$1" | grep "/$2\.ko"
}

build_own_driver() {
	rm -rf /tmp/driver
	install -d -o nobody /tmp/driver
	cp clone/samples/rust/rust_netdev.rs /tmp/driver
	echo "obj-m := rust_netdev.o" >/tmp/driver/Kbuild
	runuser -u nobody -- make -C "/var/lib/dkms/rust-net/kernel-$new-x86_64/layer" M=/tmp/driver
	install -D -t /build/check-dkms/driver /tmp/driver/rust_netdev.ko
}

step_prepare() {
	printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
	chmod +x /usr/sbin/policy-rc.d
	cat >/etc/apt/apt.conf.d/check <<-END
		APT::Get::Assume-Yes "true";
		APT::Get::allow-downgrades "true";
		Dir::Cache::Archives "/cache/downloads/apt";
		Binary::apt::APT::Keep-Downloaded-Packages "true";
	END
	apt update
	apt install --no-install-recommends systemd-sysv udev dbus initramfs-tools zstd kmod \
		iproute2 iputils-ping ethtool socat linux-image-amd64 linux-headers-amd64 \
		make gcc libc6-dev
}

step_package() {
	make -C clone dkms
}

step_unfit() {
	succeeds apt install $PACKAGES/*.deb $PACKAGES/optional/*.deb
	said 1 '^rust-net: '
	said 1 '^rust-net: not building for Linux .*: the drivers are for Linux'
	said 1 '^  apt install -t trixie-backports linux-image-amd64'
	[[ ! -e /var/lib/rust-net ]]
}

step_backport() {
	succeeds apt purge rust-net-dkms iproute2-udptun rust-e1000-default
	sed -n 's/ trixie main/ trixie-backports main/p' /etc/apt/sources.list \
		>/etc/apt/sources.list.d/backports.list
	apt update
	find_kernels
	succeeds apt install --no-install-recommends -t trixie-backports linux-{image,headers}-"$old"
}

# apt brings the newest source, which is not this kernel's.
step_install() {
	local cure

	find_kernels
	succeeds apt install $PACKAGES/*.deb
	said 1 "^rust-net: not building for Linux $old: it needs $source_package"
	has_no_modules "$old"
	read -r -a cure < <(grep "^  apt install .*$source_package=" /tmp/said)
	succeeds "${cure[@]}"
	said 0 '^rust-net: not building'
	has_signed_modules "$old"
}

# For a guest that was booted without them: the packages' files, and what DKMS made.
step_export() {
	find_kernels
	{
		dpkg-query --listfiles rust-net-dkms iproute2-udptun | grep -E '^/usr/(lib|src)/'
		find "/usr/lib/modules/$old"/{updates,modules.*}
	} | tar -cf /build/check-dkms/installed.tar --no-recursion -T -
}

step_upgrade() {
	find_kernels
	succeeds apt install --no-install-recommends -t trixie-backports linux-{image,headers}-amd64 \
		"$source_package" $PACKAGES/optional/*.deb
	grep "^Autoinstall on $new succeeded for module(s) rust-net" /tmp/said
	has_signed_modules "$old"
	has_signed_modules "$new"
	build_own_driver
}

step_break() {
	find_kernels
	# shellcheck disable=SC2016
	echo '$(error broken on purpose)' | tee -a /usr/src/rust-net-*/extmod/Makefile
	succeeds apt reinstall linux-{image,headers}-"$new"
	said 1 "^rust-net: the build for Linux $new failed"
	grep 'broken on purpose' /var/lib/dkms/rust-net/*/build/make.log
	has_no_modules "$new"
	in_initramfs "$new" e1000
}

# Put a kernel's metadata where a distribution that ships it would.
ship_metadata() {
	local headers=/lib/modules/$1/build

	install -D -m 644 -t "$headers/rust" /var/lib/rust-net/"$1"/*/lib*
	install -m 644 -t "$headers/scripts" /var/lib/rust-net/"$1"/*/target.json
	rm -r /var/lib/rust-net/"$1"
}

# Neither kernel may need its source: the older one's is gone.
step_rebuild() {
	local before

	find_kernels
	[[ -d /lib/modules/$new/build/rust ]] || ship_metadata "$new"
	before=$(stat -c '%n %y' /var/lib/rust-net/"$old"/*/libkernel.rmeta)
	step_package
	succeeds apt install $PACKAGES/*.deb
	has_signed_modules "$old"
	has_signed_modules "$new"
	[[ $(stat -c '%n %y' /var/lib/rust-net/*/*/libkernel.rmeta) == "$before" ]]
	in_initramfs "$old" rust_e1000
	in_initramfs "$new" rust_e1000
	build_own_driver
}

step_remove() {
	find_kernels
	# With its modules, whose index DKMS does not bring up to date for a kernel that is going.
	succeeds apt remove linux-{image,headers,modules}-"$old"
	has_no_modules "$old"
	[[ ! -e /var/lib/rust-net/$old ]]

	succeeds apt remove rust-e1000-default
	grep -x 'blacklist rust_e1000' /usr/lib/modprobe.d/rust_e1000.conf
	succeeds apt remove rust-net-dkms iproute2-udptun
	find /boot /etc /usr /var -path /var/lib/dpkg/info -prune -o -print >/tmp/left
	lsinitramfs /boot/initrd.img-* >>/tmp/left
	cat /lib/modules/*/modules.dep >>/tmp/left
	[[ -z $(sed -nE '/rust[-_](net|e1000|igb)|udptun/p' /tmp/left) ]]
}

"step_$1"
