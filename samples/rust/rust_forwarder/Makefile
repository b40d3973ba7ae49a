# SPDX-License-Identifier: GPL-2.0

obj-$(CONFIG_SAMPLE_RUST_FORWARDER) += rust_forwarder.o
