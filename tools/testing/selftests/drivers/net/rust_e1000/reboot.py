#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# slow guests: reboot
"""Reboot, and then kexec, under traffic.

The guest must start this program again after each. It reports in the third boot, and keeps its
place in QEMU, as character devices that do nothing.
"""

import ctypes
from pathlib import Path

from ksft import KsftFailEx, cmd, ksft_eq, ksft_exit, ksft_in, ksft_run
from rig import ENABLE, IMS, PATIENCE, RCTL, TCTL, Rig
from traffic import Traffic

RB_AUTOBOOT, RB_KEXEC = 0x01234567, 0x45584543


def marks(rig):
    return [device["label"] for device in rig.qemu("query-chardev")]


def restart(rig, mark, how):
    with rig, Traffic(rig):
        # A card that may wake the system keeps its receiver on.
        rig.dut.run("ethtool -s DEV wol d")
        rig.qemu("chardev-add", id=mark, backend={"type": "null", "data": {}})
        # This shuts the devices down, but closes no interface first.
        ctypes.CDLL(None).reboot(how)
    raise KsftFailEx(f"not {mark}")


def came_back_from_both(rig):
    ksft_in("kexec-done", Path("/proc/cmdline").read_text().split())


def shutdown_stopped_the_card(rig):
    """No firmware has run since, so the card is as the old kernel's driver left it."""
    ksft_eq(rig.dut.driver(), None)
    # A card that does not decode memory reads as zeros, which would pass.
    cmd(f"setpci -s {rig.dut.pci.name} COMMAND=2:2")
    ksft_eq(rig.dut.register(0x5400), 0x005E0000, "the first bytes of the address")
    ksft_eq(rig.dut.register(RCTL) & ENABLE, 0)
    ksft_eq(rig.dut.register(TCTL) & ENABLE, 0)
    ksft_eq(rig.dut.register(IMS), 0)


def card_works_after_kexec(rig):
    with rig, Traffic(rig) as traffic:
        traffic.flows()


def main():
    rig = Rig()
    if "rebooted" not in marks(rig):
        rig.qemu("set-action", reboot="reset")
        restart(rig, "rebooted", RB_AUTOBOOT)
    rig.qemu("set-action", reboot="shutdown")
    if "kexeced" not in marks(rig):
        line = "kexec-done " + Path("/proc/cmdline").read_text().strip()
        load = "kexec --kexec-syscall --load --no-checks /boot/vmlinuz".split()
        load += [f"--initrd={path}" for path in Path("/boot").glob("initrd.img")]
        # Loading takes many seconds of an emulated CPU even on an idle host.
        cmd([*load, f"--append={line}"], timeout=8 * PATIENCE)
        restart(rig, "kexeced", RB_KEXEC)
    ksft_run([came_back_from_both, shutdown_stopped_the_card, card_works_after_kexec], args=(rig,))
    ksft_exit()


main()
