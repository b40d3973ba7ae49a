# SPDX-License-Identifier: GPL-2.0

TEST_PROGS := \
	present80.py \
# end of TEST_PROGS

include ../../../lib.mk
