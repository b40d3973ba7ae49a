# SPDX-License-Identifier: GPL-2.0

TEST_PROGS := \
	datapath.py \
	ethernet.py \
	external.py \
	fuzz.py \
	hub.py \
	icmp.py \
	keyed.py \
	links.py \
	liveness.py \
	manual.py \
	nat.py \
	no_ipv6.py \
	paths.py \
	peers.py \
	scale.py \
	sites.py \
# end of TEST_PROGS

TEST_FILES := \
	fuzz_datagrams.py \
	fuzz_netlink.py \
	ksft.py \
	modes.py \
	rig.py \
	rtnl.py \
	wire.py \
# end of TEST_FILES

TEST_GEN_FILES := reflect.bpf.o

TEST_INCLUDES := $(wildcard ../lib/py/*.py)

include ../../lib.mk
include ../bpf.mk
