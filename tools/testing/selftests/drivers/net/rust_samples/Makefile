# SPDX-License-Identifier: GPL-2.0

TEST_PROGS := \
	present80.py \
	tag.py \
# end of TEST_PROGS

TEST_INCLUDES := $(wildcard ../../../net/lib/py/*.py)

include ../../../lib.mk
