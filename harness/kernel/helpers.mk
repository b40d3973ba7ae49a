# SPDX-License-Identifier: GPL-2.0
#
# Builds the programs that the kernel's own driver selftests call, from the tree in the current
# directory into $(O). Their own Makefiles would build libbpf and ynl first.

SELFTESTS := tools/testing/selftests
HELPERS := net/lib/csum net/lib/gro net/lib/xdp_helper drivers/net/napi_id_helper \
	drivers/net/hw/toeplitz net/lib/xdp_dummy.bpf.o net/lib/xdp_native.bpf.o \
	drivers/net/rust_e1000/obey.bpf.o net/rust_udptun/reflect.bpf.o
# It links with libbpf, which only the host's root has.
ifeq ($(GUEST_ARCH),x86_64)
HELPERS += bpf/xskxceiver
endif
BPF_CC := clang -O2 -g --target=bpf -idirafter /usr/include/x86_64-linux-gnu

all: $(addprefix $(O)/,$(HELPERS))

$(O)/%.bpf.o: $(SELFTESTS)/%.bpf.c
	mkdir -p $(@D)
	$(BPF_CC) -c -o $@ $<

# A kfunc takes a kernel with BTF, and bpf_printk() one with probes; both are slow to build. This
# kfunc pulls the headers into the first buffer, where the driver has put them already.
$(O)/net/lib/xdp_native.bpf.o: $(SELFTESTS)/net/lib/xdp_native.bpf.c $(MAKEFILE_LIST)
	mkdir -p $(@D)
	sed -e 's/^extern int bpf_xdp_pull_data.*/#define bpf_xdp_pull_data(...) 0/' \
		-e '/bpf_printk(/d' $< | \
		$(BPF_CC) -x c -c -o $@ -

# The generator wants jsonschema, only to check the kernel's own spec.
YNL := tools/net/ynl
$(O)/ynl/ethtool-user.%: Documentation/netlink/specs/ethtool.yaml
	mkdir -p $(@D)
	PYTHONPATH=$(YNL)/pyynl python3 -B -c \
		'import unittest.mock as m, ynl_gen_c as g; g.SpecFamily.jsonschema = m.Mock(); g.main()' \
		--mode user $(if $(filter h,$*),--header,--source) --spec $(abspath $<) -o $@

override UAPI_PATH := include/uapi
include $(YNL)/Makefile.deps
$(O)/drivers/net/hw/toeplitz: $(SELFTESTS)/drivers/net/hw/toeplitz.c \
		$(O)/ynl/ethtool-user.c $(O)/ynl/ethtool-user.h
	mkdir -p $(@D)
	$(CC) -w -D_GNU_SOURCE= -I$(SELFTESTS) -I$(YNL)/lib -I$(O)/ynl $(CFLAGS_ethtool) \
		-idirafter $(UAPI_PATH) -o $@ $(filter %.c,$^) $(YNL)/lib/ynl.c

BPF := $(SELFTESTS)/bpf
$(O)/bpf/xsk_xdp_progs.skel.h: $(BPF)/progs/xsk_xdp_progs.c
	mkdir -p $(@D)
	$(BPF_CC) -w -I$(BPF) -c -o $(@D)/xsk_xdp_progs.o $<
	bpftool gen skeleton $(@D)/xsk_xdp_progs.o >$@

$(O)/bpf/xskxceiver: $(addprefix $(BPF)/,xskxceiver.c xsk.c network_helpers.c prog_tests/test_xsk.c) \
		tools/lib/find_bit.c $(O)/bpf/xsk_xdp_progs.skel.h
	mkdir -p $(@D)
	$(CC) -w -D_GNU_SOURCE= -I$(SELFTESTS) -I$(BPF) -I$(O)/bpf -Itools/include \
		-Itools/include/uapi -Itools/arch/x86/include -o $@ $(filter %.c,$^) -lbpf

$(O)/%: $(SELFTESTS)/%.c
	mkdir -p $(@D)
	$(CC) -O2 -w -D_GNU_SOURCE= -I$(SELFTESTS) -o $@ $<
