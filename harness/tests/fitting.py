# SPDX-License-Identifier: GPL-2.0
"""The scripts of dkms/, on small made-up systems. judging.py runs these."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from overlay import CHECKOUT

SCRIPTS = CHECKOUT / "dkms"
SERIES = re.search(r"(?m)^SERIES=(.*)", (SCRIPTS / "lib.sh").read_text())[1]
RELEASE, VERSION = f"{SERIES}.4+deb13-amd64", f"{SERIES}.4-1~bpo13+1"
SOURCE = f"linux-source-{SERIES}"
RUSTC = "rustc 1.85.1 (4eb161250 2025-03-15)"
NEEDED = ("RUST", "PCI", "INET", "PAGE_POOL", "DIMLIB", "DST_CACHE", "GRO_CELLS", "NET_UDP_TUNNEL")
OPTIONS = dict.fromkeys(NEEDED, "y") | {
    "CC_VERSION_TEXT": "kernel-gcc (Debian 14.2.0-19) 14.2.0",
    "RUSTC_VERSION_TEXT": RUSTC,
    "BINDGEN_VERSION_TEXT": "bindgen 0.71.1",
}
# Notes its arguments, and makes the metadata's folder if it is asked to.
MAKE = """echo "$*" >>"$DPKG_ROOT/make.log"
for word; do
    case $word in METADATA=*) folder=${word#*=} ;; metadata) mkdir -p "$folder" ;; esac
done"""


class System:
    """A root with one kernel that fits, and with tools that only say what they are."""

    def __init__(self, root):
        self.root = root
        self.packages = {}
        self.headers = self.add_kernel(RELEASE)
        self.add_package(SOURCE, VERSION)
        self.add_package("rust-src", "1.85.1+dfsg1-1", source="rustc")
        self.write(f"usr/src/{SOURCE}.tar.xz")
        self.add_tool("kernel-gcc", "")
        self.add_tool("rustc", f"echo '{RUSTC}'")
        self.add_tool("bindgen", "echo bindgen 0.71.1")
        self.add_tool("make", MAKE)
        self.add_tool("dkms", 'echo "$*" >>"$DPKG_ROOT/dkms.log"')
        self.add_tool("update-initramfs", 'echo "$*" >>"$DPKG_ROOT/initramfs.log"')

    def write(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def log(self, tool):
        path = self.root / f"{tool}.log"
        return path.read_text().splitlines() if path.exists() else []

    def add_tool(self, name, body):
        self.write(f"bin/{name}", f"#!/bin/sh\n{body}\n").chmod(0o755)

    def add_package(self, name, version, source="linux", status="install ok installed"):
        self.packages[name] = (
            f"Package: {name}\nStatus: {status}\nSource: {source}\nVersion: {version}\n"
            "Architecture: all\nMaintainer: none\nDescription: none\n"
        )
        self.write("var/lib/dpkg/status", "\n".join(self.packages.values()))

    def add_kernel(self, release, **changes):
        headers = f"lib/modules/{release}/build"
        lines = (f"CONFIG_{name}={value}\n" for name, value in (OPTIONS | changes).items() if value)
        self.write(f"{headers}/include/config/auto.conf", "".join(lines))
        self.write(f"boot/vmlinuz-{release}")
        self.write(f"boot/initrd.img-{release}")
        self.add_package(f"linux-headers-{release}", VERSION)
        return self.root / headers

    def run(self, *words, **variables):
        path = f"{self.root}/bin:{os.environ['PATH']}"
        env = {"DPKG_ROOT": str(self.root), "PATH": path} | variables
        return subprocess.run(words, env=env, capture_output=True, text=True, check=False)

    def refusal(self, release=RELEASE):
        """Return the one message about a kernel, or nothing if it fits."""
        headers = self.root / f"lib/modules/{release}/build"
        done = self.run(SCRIPTS / "check-kernel", release, headers)
        assert done.returncode == bool(done.stderr) and not done.stdout, done
        form = rf"rust-net: not building for Linux {re.escape(release)}: .*\n(  .*\n)+"
        assert not done.stderr or re.fullmatch(form, done.stderr), done.stderr
        return done.stderr

    def build(self):
        return self.run(SCRIPTS / "build", RELEASE, self.headers, "1").returncode

    def catch_up(self):
        done = self.run(SCRIPTS / "catch-up", "1")
        assert done.returncode == 0, done
        return done.stderr


@contextlib.contextmanager
def system():
    with tempfile.TemporaryDirectory() as name:
        made = System(Path(name))
        assert not made.refusal()
        yield made


def test_dkms_is_for_the_series_that_we_build():
    assert f"\nSERIES={SERIES}\n" in (CHECKOUT / "harness/overlay/fetch-kernel.sh").read_text()


def test_another_series_is_refused():
    with system() as s:
        for release in "6.12.122+deb13-amd64", f"{SERIES}0.1-amd64", f"1{SERIES}.1":
            s.add_kernel(release)
            assert f"are for Linux {SERIES}.y" in s.refusal(release)
            assert "apt install -t trixie-backports linux-image" in s.refusal(release)


def test_kernel_without_headers_is_refused():
    with system() as s:
        shutil.rmtree(s.headers)
        assert f"apt install linux-headers-{RELEASE}\n" in s.refusal()


def test_kernel_without_rust_or_another_option_is_refused():
    with system() as s:
        for name in NEEDED:
            s.add_kernel(RELEASE, **{name: None})
            assert f"lacks CONFIG_{name}." in s.refusal() and "make deb" in s.refusal()


def test_kernel_with_the_overlay_is_refused():
    with system() as s:
        s.add_kernel(RELEASE, RUST_NET_ABSTRACTIONS="y")
        assert "drivers that came with it" in s.refusal()


def test_another_compiler_is_refused():
    with system() as s:
        s.add_tool("bindgen", "echo bindgen 0.72.0")
        assert "apt install 'bindgen=0.71.1*'" in s.refusal()
        s.add_package("rust-src", "1.85.10+dfsg1-1", source="rustc")
        assert "apt install 'rust-src=1.85.1*'" in s.refusal()
        s.add_tool("rustc", "echo rustc 1.99.1")
        assert "Yours is rustc 1.99.1" in s.refusal() and "'rustc=1.85.1*'" in s.refusal()
        s.add_tool("rustc", "exit 127")
        assert "Yours is not installed" in s.refusal()
        (s.root / "bin/kernel-gcc").unlink()
        assert "Install kernel-gcc" in s.refusal()


def test_source_must_match():
    cure = f"apt install --reinstall {SOURCE}={VERSION}\n"
    with system() as s:
        s.add_package(SOURCE, VERSION, status="install ok unpacked")
        assert not s.refusal()
        s.add_package(SOURCE, VERSION, status="deinstall ok config-files")
        assert cure in s.refusal()
        s.add_package(SOURCE, f"{SERIES}.4-2")
        assert cure in s.refusal() and f"you have {SERIES}.4-2" in s.refusal()
        s.add_package(SOURCE, VERSION)
        (s.root / f"usr/src/{SOURCE}.tar.xz").unlink()
        assert cure in s.refusal() and "you have none" in s.refusal()
        s.add_package(f"linux-headers-{RELEASE}", VERSION, source="linux-upstream")
        assert "no package has its source" in s.refusal()


def test_metadata_in_the_headers_needs_no_source():
    with system() as s:
        s.add_package(SOURCE, "1")
        s.write(s.headers / "rust/libkernel.rmeta")
        assert not s.refusal() and s.build() == 0
        (only,) = s.log("make")
        assert " METADATA= " in only and not (s.root / "var/lib/rust-net").exists()


def test_metadata_is_made_once_and_outlasts_the_source():
    with system() as s:
        assert s.build() == 0
        s.add_package(SOURCE, f"{SERIES}.8-1")
        assert not s.refusal() and s.build() == 0
        assert [" metadata " in line for line in s.log("make")] == [True, False, False]


def test_metadata_of_another_build_of_the_kernel_is_not_used():
    with system() as s:
        s.build()
        s.write(s.headers / "include/generated/utsversion.h", "#2")
        s.build()
        assert sum(" metadata " in line for line in s.log("make")) == 2
        assert len(list(s.root.glob("var/lib/rust-net/*/*"))) == 1


def test_failed_build_is_a_skip_to_dkms():
    with system() as s:
        s.add_tool("make", "exit 2")
        assert s.build() == 77


def test_dkms_conf_skips_a_kernel_that_does_not_fit():
    with system() as s:
        shutil.copy(SCRIPTS / "dkms.conf", s.root)
        (s.root / "dkms").symlink_to(SCRIPTS)

        def read(release, **variables):
            command = f". {s.root}/dkms.conf; [[ $kernelver =~ $BUILD_EXCLUSIVE_KERNEL ]]"
            variables |= {"kernelver": release, "kernel_source_dir": str(s.headers)}
            done = s.run("bash", "-c", command, **variables)
            return done.returncode, done.stderr

        assert read(RELEASE) == (0, "")
        assert read("6.12.1") == (1, s.refusal("6.12.1"))
        assert read("6.12.1", DPKG_MAINTSCRIPT_PACKAGE="linux-image") == (1, "")


def test_catching_up_builds_what_fits_and_explains_the_rest():
    with system() as s:
        s.add_kernel("99.1.1")
        assert s.catch_up() == s.refusal("99.1.1")
        assert [line for line in s.log("dkms") if "install" in line] == [
            f"install rust-net/1 -k {RELEASE}"
        ]
        assert s.log("initramfs") == [f"-u -k {RELEASE}"]


def test_catching_up_is_silent_about_a_spare_kernel():
    with system() as s:
        s.add_kernel("6.12.1")
        assert "6.12.1" not in s.catch_up()
        s.add_tool("uname", "echo 6.12.1")
        assert s.refusal("6.12.1") in s.catch_up()
        s.add_tool("uname", "echo 6.1.1")
        (s.root / f"boot/vmlinuz-{RELEASE}").unlink()
        assert s.catch_up() == s.refusal("6.12.1")


def test_catching_up_survives_a_failed_build():
    with system() as s:
        s.add_tool("dkms", '[ "$1" = status ]')
        assert f"run: dkms install rust-net/1 -k {RELEASE}" in s.catch_up()
        assert not s.log("initramfs")


def test_catching_up_leaves_alone_what_is_built_or_switched_off():
    with system() as s:
        s.write("etc/dkms/no-autoinstall")
        assert not s.catch_up() and not s.log("dkms")
        (s.root / "etc/dkms/no-autoinstall").unlink()
        s.add_tool("dkms", f'[ "$1" = status ] && echo "rust-net/1, {RELEASE}, x86_64: built"')
        assert not s.catch_up() and not s.log("initramfs")


def test_metadata_goes_with_its_kernel():
    with system() as s:
        s.build()
        (s.root / f"boot/vmlinuz-{RELEASE}").unlink()
        s.catch_up()
        assert (s.root / "var/lib/rust-net" / RELEASE).exists()
        shutil.rmtree(s.headers)
        s.catch_up()
        assert not (s.root / "var/lib/rust-net" / RELEASE).exists()
