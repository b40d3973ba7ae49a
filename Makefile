# SPDX-License-Identifier: GPL-2.0
#
# Entry points. The work is done by the scripts in harness/; "make help" lists the targets.

export APPEND BUILD CACHE CPUS DEB_CONFIG DMA DRIVER EXTRA_CONFIG FLAVOUR ICOUNT IPROUTE2 JOBS KDIR
export KERNEL_ORG MEMORY MIRROR NIC ONLY PROFILE QUICK ROUNDS SCRIPT SEED TESTS TIMEOUT

.PHONY: help demo run shell kernel bench test stress lint fmt doc rust-analyzer check-configs
.PHONY: install uninstall dkms check-dkms deb check-deb patches check-patches
.NOTPARALLEL:

help:
	@sed -n 's/^## \?//p' Makefile

## Run the drivers:
##   demo           send traffic through the tunnel over a card, on Debian's kernel
##   run            run SCRIPT=file as root in the guest
##   shell          get a root shell in the guest
##   kernel         build the kernel and the modules only
##   bench          measure the drivers beside their C peers
demo:
	@PREFERRED=stock harness/run.sh harness/guest/demo

run:
	@harness/run.sh "$${SCRIPT:?name the script: make run SCRIPT=file}"

shell:
	@harness/run.sh

kernel:
	@harness/kernel/kernel.sh

bench:
	@PREFERRED=stock harness/bench/bench.sh

##
## Work on them:
##   test           run the linters, KUnit and the selftests, on the debug kernel and Debian's
##   stress         run the long forms of the tests, the slow ones, and the cards' in each DMA mode
##   lint           run the linters only
##   fmt            format the Rust and Python files
##   doc            build the manual and the code documentation as HTML
##   rust-analyzer  write rust-project.json, for an editor in this checkout
##   check-configs  build the drivers as modules, built in and off, with and without IPv6 and INET
test:
	@harness/suite/test.sh "$$TESTS"

stress:
	@harness/suite/test.sh "$$TESTS" --stress

lint:
	@harness/suite/test.sh lint

fmt:
	@harness/lint/fmt.sh

doc rust-analyzer:
	@harness/doc/$@.sh

check-configs:
	@harness/kernel/check-configs.sh

##
## Ship them:
##   install        add the overlay to the kernel tree KDIR, or bring it up to date there
##   uninstall      take it out again
##   dkms           build Debian packages of the drivers, for the distribution's kernel
##   check-dkms     build them from a clone, then install, upgrade, boot and remove in a clean Debian
##   deb            build Debian packages of a whole kernel with the drivers
##   check-deb      build them from a clone, then install and boot them in a clean Debian
##   patches        cut the overlay into patch series to mail
##   check-patches  also run checkpatch.pl on each patch, build it with W=1 and Clippy, and boot
##                  each series for its tests
install uninstall:
	@PYTHONPATH=harness python3 -B -m overlay.install $@ -- \
		"$${KDIR:?name the kernel tree: make $@ KDIR=path}"

dkms check-dkms check-deb:
	@harness/deb/$@.sh

deb:
	@harness/deb/build.sh

patches check-patches:
	@harness/upstream/$@.sh

##
## Variables for a build:
##   ARCH           x86_64 (default), arm64, or riscv64, which is only built
##                  check-configs defaults to riscv64
##   FLAVOUR        perf (default); debug, which has KASAN, lockdep and KUnit; or stock, which is
##                  Debian's unchanged kernel for x86_64, the default for demo and bench
##                  test and stress default to debug
##   EXTRA_CONFIG   more kernel options, such as CONFIG_RUST_INLINE_HELPERS=n
##   JOBS           how many compilers, or guests (4 at most), run at once (default: by the CPUs)
##   KDIR           build on your kernel tree, with your toolchain; only install changes the tree
##   CACHE          where downloads and builds go (default ~/.cache/rust-net)
##   BUILD          where builds go, if not in the cache
##   MIRROR         the Debian mirror
##   KERNEL_ORG     the URL of a folder of kernel tarballs, for when Debian lacks the source
##
## For demo, run and shell:
##   NIC            e1000 (default), e1000-82544gc, e1000-82545em or igb
##   CPUS           number of guest CPUs (default 2)
##   MEMORY         the guest's memory, such as 6G or 512M (default 2G)
##   ICOUNT=1       one CPU, whose clock counts instructions
##   DMA            direct (default), iommu (strict; debug or stock only) or swiotlb (bounced)
##   APPEND         more arguments for the guest's kernel
##   TIMEOUT        seconds after which a script counts as hung (default 3600)
##
## For test and stress, which also take DMA:
##   TESTS          what to test: lint, harness, misuse, kunit, rust_udptun, rust_e1000,
##                  rust_netdev, rust_forwarder, rust_samples, rust_vxlan, net, stock, or a part
##                  of one, such as lint/ruff, rust_e1000/data.py or rust_e1000/data.py:ipv6
##                  for stress: a program, bochs, detectors, iommu, swiotlb, or iommu/*/data.py
##   SEED           for the random tests (default: 1 for test, and a new one for stress)
##   NIC            the one model of card to test on; rust_e1000 has the tests for all of them
##   DRIVER         e1000, or igb with NIC=igb, runs the cards' tests on the C driver
##
## For bench, which also takes NIC (default e1000-82545em), CPUS, DMA and APPEND:
##   QUICK=1        a shorter benchmark
##   ONLY           what to measure, such as virtual, tunnel or e1000/rx64
##   ROUNDS         how often to measure each driver (default 6, or 3 with QUICK=1)
##   PROFILE=1      also show where the instructions go, and how many are each driver's own
##
## For the others:
##   ONLY           the variants for check-configs, such as no-inet or ipv6/built-in
##                  the steps of check-dkms to run again on the last run's Debian, such as remove
##   DEB_CONFIG     the kernel's configuration for deb, such as /boot/config-VERSION
##   IPROUTE2       a checkout of iproute2, to make and build its series against
