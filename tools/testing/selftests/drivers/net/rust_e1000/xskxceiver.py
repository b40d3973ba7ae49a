#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# slow guests: xsk.e1000 xsk.igb
# clock: instructions
# append: nr_cpus=1
"""The kernel's own test of AF_XDP, unchanged, between two cards that both have our driver.

Its two threads spin, and have three seconds for 4,096 frames. Emulated CPUs take turns, so on two
of them each interrupt can wait for the other's turn to end.
"""

import re
import subprocess

from ksft import KSFT_DIR, KsftNamedVariant, KsftSkipEx, cmd, ksft_eq, ksft_pr, ksft_variants
from rig import DRIVER, IS_IGB, main, only_rust, write

PROGRAM = KSFT_DIR / "bpf/xskxceiver"
# With no copy, a frame has one buffer. The program itself leaves out the last two in that mode.
SKIPPED = re.compile(r"MULTI_BUFF|9K_PACKETS|TOO_MANY_FRAGS|STAT_RX_DROPPED|TX_QUEUE_CONSUMER")
# These chunks are unaligned, or too small for the program's MTU of 1518.
COPIED_BY_E1000 = re.compile(r"UNALIGNED|2K_FRAME|POLL_TXQ_FULL")


def listed():
    lines = cmd(f"{PROGRAM} --list", fail=False).stdout if PROGRAM.exists() else ""
    return re.findall(r"(?m)^(\d+): (\w+)$", lines)


def quiet_pair(rig):
    """It wants both cards in one namespace, with one queue each and no frame but its own."""
    if rig.peer.driver() == DRIVER:
        return
    for card in rig.dut, rig.peer:
        card.bind(DRIVER)
        (born,) = (card.pci / "net").iterdir()
        write(f"/proc/sys/net/ipv6/conf/{born.name}/disable_ipv6", 1)
        # QEMU's e1000 is deaf for a second after a restart, and then gets all frames at once.
        option, value = ("-L", "combined 1") if IS_IGB else ("-G", "rx 4096")
        cmd(f"ethtool {option} {born.name} {value}")
        cmd(f"ip link set {born.name} name {card.name} promisc on up")


@ksft_variants(KsftNamedVariant(name, number, name) for number, name in listed())
def zero_copy(rig, number, name):
    only_rust("cannot share the cable with itself here")
    if SKIPPED.search(name):
        raise KsftSkipEx("is for frames of several buffers, or for copies")
    if name == "HW_SW_MAX_RING_SIZE":
        raise KsftSkipEx("sends nothing unless one card in loopback is both ends")
    if COPIED_BY_E1000.search(name) and not IS_IGB:
        raise KsftSkipEx("has chunks that an e1000 copies")
    if "UNALIGNED" in name:
        try:
            write("/proc/sys/vm/nr_hugepages", 16)
        except OSError:
            raise KsftSkipEx("needs huge pages") from None
    quiet_pair(rig)
    command = [PROGRAM, "-i", rig.dut.name, "-i", rig.peer.name, "--mode=zc", f"--test={number}"]
    done = subprocess.run(command, text=True, capture_output=True, check=False)
    results = re.findall(r"(?m)^(?:not )?ok 1 (?:# SKIP )?(\w+)", done.stdout)
    if results != ["PASS"]:
        ksft_pr(done.stdout + done.stderr)
    ksft_eq(results, ["PASS"])


main([zero_copy], real=False)
