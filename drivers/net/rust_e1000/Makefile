# SPDX-License-Identifier: GPL-2.0

obj-$(CONFIG_RUST_E1000) += rust_e1000.o

# The tests of ../rust_intel run with this driver's alone.
rustflags-$(CONFIG_RUST_E1000_KUNIT_TEST) += --cfg rust_intel_tests
