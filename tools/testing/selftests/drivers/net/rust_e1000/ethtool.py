#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# guests: e1000
# slow guests: e1000-82544gc
"""What ethtool does to the card, where the C driver cannot serve as the reference."""

import errno
import json
import os
import struct
import subprocess

from ksft import defer, ksft_eq, ksft_gt, ksft_in, ksft_lt, ksft_variants
from rig import (
    ITR,
    NETIF,
    PATIENCE,
    SIOCGMIIREG,
    SIOCSMIIREG,
    main,
    only_emulated,
    only_rust,
    wait_for,
)
from traffic import frame, memory_charged, receive, tap

CTRL, FCAL, LEDCTL = 0x0, 0x28, 0xE00
OBEY_PAUSE, SEND_PAUSE = 1 << 27, 1 << 28
MII_BMCR, MII_ADVERTISE, MII_CTRL1000 = 0, 4, 9
PCI_COMMAND, INTX_DISABLE = 4, 1 << 10

# QEMU lacks the flow control registers, so the register test must stop at the first of them.
HEALTHY = {"Register": 0 if NETIF else FCAL, "Eeprom": 0, "Interrupt": 0, "Loopback": 0, "Link": 0}


def self_test(rig, mode):
    lines = rig.dut.run(f"ethtool -t DEV {mode}", fail=False).stdout.splitlines()
    return {line.split()[0]: int(line.split()[-1]) for line in lines if "offline)" in line}


@ksft_variants(["up", "down"])
def offline_self_test(rig, state):
    only_rust("fails its loopback test on QEMU")
    rig.dut.ip(f"link set DEV {state}")
    ksft_eq(self_test(rig, "offline"), HEALTHY)
    ksft_eq(int(rig.dut.read("flags"), 16) & 1, state == "up")
    rig.dut.ip("link set DEV up")
    rig.ping()


def self_test_finds_faults(rig):
    only_emulated("pulls the cable")
    only_rust("fails its loopback test on QEMU")
    config = os.open(rig.dut.pci / "config", os.O_RDWR)
    defer(os.close, config)
    (command,) = struct.unpack("<H", os.pread(config, 2, PCI_COMMAND))
    # QEMU also loops nothing back while the cable is out.
    rig.cable(False)
    os.pwrite(config, struct.pack("<H", command | INTX_DISABLE), PCI_COMMAND)
    try:
        ksft_eq(self_test(rig, "offline"), HEALTHY | {"Interrupt": 4, "Loopback": 13, "Link": 1})
    finally:
        os.pwrite(config, struct.pack("<H", command), PCI_COMMAND)
        rig.cable(True)
    rig.ping()


def histograms(rig):
    only_rust("has no standard statistics")

    def counts():
        rmon = json.loads(rig.dut.run("ethtool --json -S DEV --groups rmon").stdout)[0]["rmon"]
        return [b["val"] for way in ("rx", "tx") for b in rmon[f"{way}-pktsNtoM"] if b["low"] > 255]

    before = counts()
    with tap(rig.dut) as near, tap(rig.peer) as far:
        for source, sink, mac, sizes in (
            (far, near, rig.dut.mac, [300, 600, 600, 1200, 1200, 1200]),
            (near, far, rig.peer.mac, [300, 300, 300, 300, 1200]),
        ):
            for size in sizes:
                source.send(frame(mac, size))
                receive(sink)
    ksft_eq([new - old for old, new in zip(before, counts(), strict=True)], [1, 2, 3, 4, 0, 1])


def copybreak(rig):
    only_rust("has a module parameter instead")

    def charged(size):
        return memory_charged(rig, frame(rig.dut.mac, size))

    whole_buffer = charged(257)
    ksft_lt(charged(256), whole_buffer)
    tunable = "ethtool --set-tunable DEV rx-copybreak"
    rig.dut.change(f"{tunable} 128", f"{tunable} 256")
    ksft_lt(charged(128), whole_buffer)
    ksft_gt(charged(129), charged(128))


def moderation_reaches_the_card(rig):
    only_rust("refuses this on the 82540")
    if rig.dut.model == "e1000-82544gc":
        ksft_in(os.strerror(errno.EOPNOTSUPP), rig.dut.run("ethtool -c DEV", fail=False).stderr)
        return
    defer(rig.dut.run, "ethtool -C DEV rx-usecs 3")
    for usecs, interval in ((1024, 4000), (0, 0)):
        rig.dut.run(f"ethtool -C DEV rx-usecs {usecs}")
        wait_for(f"an interval of {interval}", lambda: rig.dut.register(ITR) == interval)  # noqa: B023


def imposed_pause_keeps_the_link(rig):
    only_rust("forgets this at the next change of link")
    defer(rig.ping)
    defer(rig.dut.run, "ethtool -A DEV autoneg on rx on tx on")
    flaps = rig.dut.read("carrier_down_count")
    rig.dut.run("ethtool -A DEV autoneg off rx off tx on")
    ksft_eq(rig.dut.register(CTRL) & (OBEY_PAUSE | SEND_PAUSE), SEND_PAUSE)
    ksft_eq(rig.dut.read("carrier_down_count"), flaps)

    rig.dut.run("ethtool -r DEV")
    rig.ping()
    ksft_eq(rig.dut.register(CTRL) & (OBEY_PAUSE | SEND_PAUSE), SEND_PAUSE)


def modes_written_to_the_phy_last(rig):
    """This is how mii-tool advertises 100 Mb/s at full duplex alone."""
    only_rust("advertises every mode again")
    defer(rig.ping)
    defer(rig.dut.run, "ethtool -s DEV advertise 0x2f")
    for register, value in ((MII_ADVERTISE, 0x101), (MII_CTRL1000, 0), (MII_BMCR, 0x1200)):
        rig.dut.mii(SIOCSMIIREG, register, value)
    rig.dut.run("ethtool -r DEV")
    ksft_eq(rig.dut.mii(SIOCGMIIREG, MII_ADVERTISE)[1] & 0x1E0, 0x100)
    ksft_eq(rig.dut.mii(SIOCGMIIREG, MII_CTRL1000)[1] & 0x300, 0)


def blinking_ends_with_the_device(rig):
    only_rust("cannot be unbound while it blinks")
    if rig.dut.model == "e1000-82544gc":
        register, mask = CTRL, 1 << 18 | 1 << 22
    else:
        register, mask = LEDCTL, 0xFFFF_FFFF
    usual = rig.dut.register(register) & mask
    seen = set()

    defer(rig.reset)
    with subprocess.Popen(["ethtool", "-p", rig.dut.name], stderr=subprocess.DEVNULL) as blinker:
        try:
            wait_for(
                "both phases",
                lambda: seen.add(rig.dut.register(register) & mask) or len(seen - {usual}) == 2,
            )
            rig.dut.unbind()
            blinker.wait(PATIENCE)
        finally:
            blinker.kill()
    rig.dut.bind("rust_e1000")
    ksft_eq(rig.dut.register(register) & mask, usual)


main(
    [
        offline_self_test,
        self_test_finds_faults,
        histograms,
        copybreak,
        moderation_reaches_the_card,
        imposed_pause_keeps_the_link,
        modes_written_to_the_phy_last,
        blinking_ends_with_the_device,
    ],
    "e1000",
)
