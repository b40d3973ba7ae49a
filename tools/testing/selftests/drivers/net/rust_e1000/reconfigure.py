#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# slow guests: e1000 igb
# stress: dma
"""Changes to a running card: MTU, rings, link and PHY, and with netconsole."""

import contextlib
import socket
from pathlib import Path

from ksft import cmd, defer, ksft_eq, ksft_variants
from rig import (
    IS_IGB,
    MAX_MTU,
    SIOCGMIIREG,
    SIOCSMIIREG,
    main,
    only_emulated,
    repeating,
    wait_for,
    write,
)
from traffic import Traffic

MII_BMCR, MII_BMSR, MII_PHYSID1, MII_ADVERTISE = 0, 1, 2, 4


def start_netconsole(rig):
    """Send the kernel's log to the peer, until the end of the case. Return the peer's socket."""
    sink = rig.peer.socket(socket.AF_INET, socket.SOCK_DGRAM)
    defer(sink.close)
    sink.bind((rig.peer.v4, 6666))
    cmd("modprobe netconsole")
    defer(cmd, "rmmod netconsole")
    target = Path("/sys/kernel/config/netconsole/peer")
    target.mkdir()
    defer(target.rmdir)
    for name, value in (
        ("dev_name", rig.dut.name),
        ("local_ip", rig.dut.v4),
        ("remote_ip", rig.peer.v4),
        ("remote_mac", rig.peer.mac),
        ("enabled", 1),
    ):
        write(target / name, value)
    return sink


def log(text):
    write("/dev/kmsg", f"<3>{text}")


def netconsole(rig):
    """More messages than the ring holds, with no other traffic to clean it."""
    rig.dut.change("ethtool -G DEV tx 64", "ethtool -G DEV tx 256")
    rig.ping()
    sink = start_netconsole(rig)
    for number in range(100):
        log(f"line {number}.")
        wait_for(f"line {number}", lambda n=number: f"line {n}.".encode() in sink.recv(2000), 0)


def chatter():
    return repeating(lambda: log("chatter"), 0.02)


@ksft_variants(["alone", "with_netconsole"])
def mtu_under_traffic(rig, company):
    """A poll in mid-change must not fill the ring with buffers of the old size."""
    defer(rig.set_mtu, 1500)
    if company != "alone":
        sink = start_netconsole(rig)
    with Traffic(rig) as traffic, contextlib.nullcontext() if company == "alone" else chatter():
        for mtu in (9000, 1501, MAX_MTU, 1280, 1500):
            rig.set_mtu(mtu)
            rig.ping(mtu)
            traffic.flows()
    if company != "alone":
        wait_for("the log to reach the peer", lambda: b"chatter" in sink.recv(2000), 0)


def rings_under_traffic(rig):
    with Traffic(rig) as traffic:
        for rx, tx in ((48, 4096), (4096, 48), (256, 256)):
            rig.dut.run(f"ethtool -G DEV rx {rx} tx {tx}")
            traffic.flows()


def renegotiation_with_a_small_ring(rig):
    rig.dut.change("ethtool -G DEV tx 48", "ethtool -G DEV tx 256")
    rig.ping()
    with Traffic(rig) as traffic:
        for number in range(20):
            rig.dut.run("ethtool -r DEV")
            if number % 10 == 0:
                traffic.flows()
        wait_for("the carrier", rig.dut.carrier)
        traffic.flows()


def cable_moves_while_down(rig):
    only_emulated("pulls the cable")
    defer(rig.ping)
    defer(rig.cable, True)
    for plugged in (False, True):
        rig.dut.ip("link set DEV down")
        rig.cable(plugged)
        rig.dut.ip("link set DEV up")
        wait_for(f"carrier {plugged}", lambda: rig.dut.carrier() == plugged)  # noqa: B023


def mii_ioctls(rig):
    only_emulated("pulls the cable")

    def read(register):
        return rig.dut.mii(SIOCGMIIREG, register)[1]

    ksft_eq(read(MII_PHYSID1), 0x02A8 if IS_IGB else 0x0141)

    advertised = read(MII_ADVERTISE)
    rig.dut.mii(SIOCSMIIREG, MII_ADVERTISE, advertised ^ 1 << 5)
    ksft_eq(read(MII_ADVERTISE), advertised ^ 1 << 5)
    rig.dut.mii(SIOCSMIIREG, MII_ADVERTISE, advertised)

    defer(rig.cable, True)
    for plugged in (False, True):
        rig.cable(plugged)
        wait_for("the PHY's link bit", lambda: bool(read(MII_BMSR) & 4) == plugged)  # noqa: B023

    # Restart autonegotiation.
    rig.dut.mii(SIOCSMIIREG, MII_BMCR, read(MII_BMCR) | 0x1200)
    rig.ping()


main(
    [
        netconsole,
        mtu_under_traffic,
        rings_under_traffic,
        renegotiation_with_a_small_ring,
        cable_moves_while_down,
        mii_ioctls,
    ]
)
