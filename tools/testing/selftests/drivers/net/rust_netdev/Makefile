# SPDX-License-Identifier: GPL-2.0

TEST_PROGS := sink.sh

include ../../../lib.mk
