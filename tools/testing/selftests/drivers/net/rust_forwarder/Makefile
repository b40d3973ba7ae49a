# SPDX-License-Identifier: GPL-2.0

TEST_PROGS := forwarder.py

TEST_INCLUDES := $(wildcard ../../../net/lib/py/*.py)

include ../../../lib.mk
