# SPDX-License-Identifier: GPL-2.0

TEST_PROGS := \
	basic.py \
	bounce.py \
	buffers.py \
	data.py \
	differential.py \
	ethtool.py \
	filters.py \
	high_memory.py \
	life_cycle.py \
	misbehaving.py \
	no_memory.py \
	polling.py \
	queues.py \
	races.py \
	reboot.py \
	reconfigure.py \
	stacked.py \
	tunnel.py \
	upstream.py \
	xdp.py \
	xskxceiver.py \
	zero_copy.py \
# end of TEST_PROGS

TEST_FILES := \
	injection.py \
	ksft.py \
	race_operations.py \
	race_traffic.py \
	rig.py \
	rtnl.py \
	settle.sh \
	sockets.py \
	syscalls.py \
	traffic.py \
	upstream-e1000.txt \
	upstream-igb.txt \
	xsk.py \
# end of TEST_FILES

TEST_GEN_FILES := obey.bpf.o

TEST_INCLUDES := $(wildcard ../../../net/lib/py/*.py)

include ../../../lib.mk
include ../../../net/bpf.mk
