# SPDX-License-Identifier: GPL-2.0
#
# Entry points. The work is done by the scripts in harness/; "make help" lists both.

export APPEND BUILD CACHE CPUS DRIVER FLAVOUR ICOUNT JOBS KDIR KERNEL_ORG MIRROR NIC SCRIPT
export DMA SEED TESTS TIMEOUT
export EXTRA_CONFIG ONLY PROFILE QUICK ROUNDS

.PHONY: help demo test stress lint fmt run shell kernel bench
.PHONY: doc rust-analyzer
.NOTPARALLEL:

help:
	@sed -n 's/^## \?//p' Makefile

## Targets:
##   demo      send traffic through both drivers in a guest, and show the results
##   test      run the linters, KUnit and the selftests on the debug kernel
##   stress    run the long forms of the tests, and the cards' tests in each DMA mode
##   lint      run the linters only
##   fmt       format the Rust and Python files
##   doc       build the manual and the code documentation as HTML
##   rust-analyzer
##             write rust-project.json, for an editor in this checkout
##   bench     measure the drivers beside their C peers
##   run       run SCRIPT=file as root in the guest
##   shell     get a root shell in the guest
##   kernel    build the kernel and the modules only

demo:
	@harness/run.sh harness/guest/demo

test:
	@harness/test.sh "$$TESTS"

stress:
	@harness/test.sh "$$TESTS" --stress

lint:
	@harness/test.sh lint

fmt:
	@harness/fmt.sh

doc:
	@harness/doc.sh

rust-analyzer:
	@harness/rust-analyzer.sh

bench:
	@harness/bench.sh

run:
	@harness/run.sh "$${SCRIPT:?name the script: make run SCRIPT=file}"

shell:
	@harness/run.sh

kernel:
	@harness/kernel.sh

##   install   add the overlay to the kernel tree KDIR, or bring it up to date there
##   uninstall take it out again
.PHONY: install uninstall
install uninstall:
	@harness/install.py $@ -- "$${KDIR:?name the kernel tree: make $@ KDIR=path}"

##   patches   cut the overlay into patch series to mail
##   check-patches
##             also run checkpatch.pl on each patch, and build it with W=1 and Clippy
.PHONY: patches check-patches
export IPROUTE2
patches check-patches:
	@harness/$@.sh

##   deb       build Debian packages; DEB_CONFIG=file gives the kernel's configuration
##   check-deb build them from a clone, then install and boot them in a clean Debian
export DEB_CONFIG
.PHONY: deb check-deb
deb:
	@harness/deb/build.sh

check-deb:
	@harness/deb/check.sh

##
## Variables:
##   ARCH      x86_64 (default), arm64, or riscv64, which is only built
##   FLAVOUR   perf (default) or debug, which has KASAN, lockdep and KUnit
##   NIC       e1000 (default), e1000-82544gc or e1000-82545em
##   CPUS      number of guest CPUs (default 2)
##   ICOUNT=1  one CPU, whose clock counts instructions
##   DMA       direct (default), iommu (strict; needs the debug flavour) or swiotlb (all bounced)
##   APPEND    more arguments for the guest's kernel
##   TIMEOUT   seconds after which a script counts as hung (default 3600)
##   TESTS     what to test: lint, harness, misuse, kunit, rust_udptun, rust_e1000, rust_netdev,
##             rust_forwarder, rust_samples, or a part of one,
##             such as lint/ruff, rust_e1000/data.py or rust_e1000/data.py:ipv6
##             for stress: a program, detectors, iommu, swiotlb, or iommu/rust_e1000/data.py
##   SEED      for the random tests (default: 1 for test, and a new one for stress)
##   DRIVER    e1000 runs the tests of rust_e1000 on the C driver
##   QUICK=1   a shorter benchmark
##   ONLY      what to measure, such as virtual, tunnel or e1000/rx64
##   ROUNDS    how often to measure each driver (default 6, or 3 with QUICK=1)
##   PROFILE=1 the benchmark also shows where the instructions go
##   EXTRA_CONFIG
##             more kernel options, such as CONFIG_RUST_INLINE_HELPERS=n
##   JOBS      how many compilers or guests run at once (default: by the number of CPUs)
##   KDIR      build on your kernel tree, with your toolchain; only install changes the tree
##   IPROUTE2  a checkout of iproute2, to make and build its series against
##   CACHE     where downloads and builds go (default ~/.cache/rust-net)
##   BUILD     where builds go, if not in the cache
##   MIRROR    the Debian mirror
