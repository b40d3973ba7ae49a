#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# slow guests: e1000
"""The card and a tunnel over it, with a bridge, a bond or IPsec between the two or above them."""

import re

from ksft import KsftSkipEx, cmd, defer, ksft_eq, ksft_gt, ksft_variants
from rig import main, only_emulated, wait_for
from traffic import Traffic

INNER = "203.0.113.1", "203.0.113.2"


def need(module):
    if cmd(f"modprobe {module}", fail=False).ret:
        raise KsftSkipEx(f"needs the module {module}")


def add_tunnels(rig):
    for card, other, inner in (rig.dut, rig.peer, INNER[0]), (rig.peer, rig.dut, INNER[1]):
        card.ip(
            f"link add t0 up type udptun local {card.v4} remote {other.v4} port 6080",
            f"address add {inner}/24 dev t0",
        )
        defer(card.ip, "link del t0")


def enslave(rig, kind, *more):
    """Move the card's address to a new device, upper, which has a MAC address of its own."""
    defer(rig.reset)
    rig.dut.ip(f"link add upper address 00:00:5e:00:53:10 type {kind}")
    defer(rig.peer.ip, "neighbour flush dev DEV")
    defer(rig.dut.ip, "link del upper")
    rig.dut.ip(
        "address flush dev DEV",
        "link set DEV down",
        "link set DEV master upper",
        "link set DEV up",
        f"address add {rig.dut.prefixes[0]} dev upper",
        "link set upper up",
        *more,
    )
    rig.peer.ip("neighbour flush dev DEV")
    add_tunnels(rig)
    rig.ping(1400, INNER)


def bridge(rig):
    need("bridge")
    enslave(rig, "bridge")
    with Traffic(rig) as plain, Traffic(rig, INNER) as tunnelled:
        rig.dut.ip("link set DEV down", "link set DEV up")
        plain.flows()
        tunnelled.flows()


def bond(rig):
    """The bond must notice that the cable is pulled, and take the card back afterwards."""
    only_emulated("pulls the cable")
    need("bonding")
    spare = "link add spare master upper type dummy"
    defer(rig.dut.run, "ip link del spare", fail=False)
    enslave(rig, "bond mode active-backup miimon 100")
    rig.dut.ip(spare, "link set upper type bond primary DEV")
    active = rig.dut.sysfs("master/bonding/active_slave")
    with Traffic(rig) as plain, Traffic(rig, INNER) as tunnelled:
        defer(rig.cable, True)
        rig.cable(False)
        wait_for("the bond to fail over", lambda: active.read_text() == "spare\n")
        rig.cable(True)
        wait_for("the bond to come back", lambda: active.read_text() == f"{rig.dut.name}\n")
        plain.flows()
        tunnelled.flows()


@ksft_variants(["beneath_the_tunnel", "inside_the_tunnel"])
def ipsec(rig, where):
    """The policies let nothing but ESP in, so what arrives was encrypted."""
    need("esp4")
    near, far = INNER if where == "inside_the_tunnel" else (rig.dut.v4, rig.peer.v4)
    add_tunnels(rig)
    key = f"aead rfc4106(gcm(aes)) 0x{bytes(range(20)).hex()} 128"
    for card, ours, theirs in (rig.dut, near, far), (rig.peer, far, near):
        defer(card.ip, "xfrm state flush", "xfrm policy flush")
        for source, sink, direction in (ours, theirs, "out"), (theirs, ours, "in"):
            card.ip(
                f"xfrm state add src {source} dst {sink} proto esp spi 256 {key}",
                f"xfrm policy add src {source} dst {sink} dir {direction} tmpl proto esp",
            )
    rig.ping(1000, INNER)
    with Traffic(rig, INNER):
        pass
    states = rig.dut.run("ip -statistics xfrm state").stdout
    counts = re.findall(r"lifetime current:\s+(\d+)\(bytes\)", states)
    ksft_eq(len(counts), 2)
    ksft_gt(min(map(int, counts)), 300_000, "bytes through each state")


main([bridge, bond, ipsec])
