# SPDX-License-Identifier: GPL-2.0
#
# Builds the abstractions, as the module rust_net, and drivers on them, for a kernel that has Rust
# but not this overlay. Paths must be absolute.
#
#   make O=folder [METADATA=folder] [MODULES="rust_udptun rust_vxlan"]
#
# Headers that lack rust/libkernel.rmeta need METADATA, which is made once for each kernel, from the
# source of exactly its version and with the rustc and bindgen that built it:
#
#   make metadata SOURCE=tarball-or-tree METADATA=folder

HEADERS ?= /lib/modules/$(shell uname -r)/build
MODULES ?= rust_e1000 rust_igb rust_udptun

# To kbuild, O is the kernel's own output folder.
MAKEOVERRIDES := $(filter-out O=%,$(MAKEOVERRIDES))
unexport O

required = $(or $($1),$(error set $1, as the top of $(CURDIR)/Makefile describes))
out = $(call required,O)
work = $(call required,METADATA).new

needed := rust scripts/generate_rust_target.rs drivers/base drivers/android
copy = cd $(SOURCE) && cp -R --parents $(needed) $(work)/build
unpack = tar -xf $(SOURCE) -C $(work)/build --no-same-owner --strip-components=1 --wildcards \
	--no-wildcards-match-slash $(patsubst %,'*/%',$(needed))

.PHONY: modules metadata

# $(O)/layer is what other drivers are built against: make -C $(O)/layer M=$PWD
modules:
	$(MAKE) -f kbuild.mk HEADERS=$(HEADERS) M=$(CURDIR) MO=$(out) MODULES='$(MODULES)' modules
	mkdir -p $(out)/layer
	cp -p $(out)/librust_net.rmeta $(out)/Module.symvers $(out)/layer
	printf '%s\n' 'HEADERS := $(HEADERS)' 'METADATA := $(METADATA)' 'LAYER := $$(CURDIR)' | \
		cat - kbuild.mk >$(out)/layer/Makefile

metadata:
	rm -rf $(work)
	mkdir -p $(work)/build
	$(if $(wildcard $(call required,SOURCE)/.),$(copy),$(unpack))
	$(MAKE) -C $(HEADERS) M=$(CURDIR)/metadata MO=$(work)/build
	mv $(work)/build/rust/*.rmeta $(work)/build/rust/*.so $(work)/build/target.json $(work)
	rm -rf $(work)/build $(METADATA)
	mv $(work) $(METADATA)
