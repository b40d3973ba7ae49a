# SPDX-License-Identifier: GPL-2.0

obj-$(CONFIG_RUST_IGB) += rust_igb.o
