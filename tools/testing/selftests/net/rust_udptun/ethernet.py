#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Tunnels of mode ethernet in a bridge, beneath a VLAN and in a bond."""

# pylint: disable=missing-function-docstring

import rig
from icmp import TOO_BIG, Probe
from ksft import ksft_eq, ksft_in, ksft_variants
from rig import INNER_A, INNER_B, OUTER, OUTER_A, OUTER_B, OVERHEAD, PORT, wait_for

# The GRE header and the Ethernet header.
FRAMING = 8 + 14


def add(dev, remote, key=1, words=""):
    return f"link add {dev} type udptun port {PORT} remote {remote} key {key} mode ethernet {words}"


def vlan(lower, inner):
    return f"link add v7 link {lower} type vlan id 7", *rig.ethernet("v7", inner, 7)


def bridged(outer):
    """Make a host whose eth0 is bridged to A's t0."""
    a, b = rig.cabled([add("t0", OUTER_B[outer])], [add("t0", OUTER_A[outer]), "link set t0 up"])
    host = rig.Namespace()
    a.ip(
        "link add br0 up type bridge",
        f"link add lan0 up master br0 type veth peer name eth0 netns {host.path}",
        "link set t0 up master br0",
    )
    host.ip(f"link set eth0 up mtu {1500 - OVERHEAD[outer] - FRAMING}", "link set lo up")
    host.settle("eth0")
    a.settle("lan0", "t0", "br0")
    return host, a, b


@ksft_variants(OUTER)
def test_bridge(outer):
    host, a, b = bridged(outer)
    host.ip(*rig.ethernet("eth0", INNER_A, 1))
    b.ip(*rig.ethernet("t0", INNER_B, 2))
    rig.carries(host, b)

    # Nothing here has a route to the sender, so the tunnel answers it with a frame.
    a.ip("link set eth0 mtu 1400")
    mtu = 1400 - OVERHEAD[outer] - FRAMING
    for inner in 4, 6:
        ksft_eq(Probe(host, inner).error_for(mtu + 1), (TOO_BIG[inner], mtu))
    ksft_eq(a.counters()["tx_errors"], 2)

    # The frames that are refused now are clones, and are still to be segmented.
    for ns in a, b:
        ns.ip("link set eth0 mtu 1360")
    rig.carries(host, b)


def test_tagged_frames_from_a_bridge():
    """Their sender cannot be told of a narrow path, so they go in fragments."""
    host, a, b = bridged(4)
    host.ip(*vlan("eth0", INNER_A))
    b.ip(*vlan("t0", INNER_B))
    for ns in a, b:
        ns.ip("link set eth0 mtu 1400")
    for inner in 4, 6:
        rig.echo(host, b, INNER_B[inner], 1250)
        rig.transfer(host, b, INNER_B[inner], 50_000)
    ksft_eq((a.counters()["tx_errors"], a.snmp()["IpFragOKs"] > 0), (0, True))


@ksft_variants(OUTER)
def test_vlan(outer):
    a, b = rig.cabled(
        [add("t0", OUTER_B[outer]), "link set t0 up", *vlan("t0", INNER_A)],
        [add("t0", OUTER_A[outer]), "link set t0 up", *vlan("t0", INNER_B)],
    )
    rig.carries(a, b)
    # A VLAN shows TSO whatever is beneath, but these only if the tunnel allows them.
    ksft_eq([a.rtnl().offload("v7", offload) for offload in ("tx", "sg")], [True, True])
    a.rtnl().set_offload("eth0", "tx", False)
    b.rtnl().set_offload("eth0", "rx", False)
    rig.transfer(a, b, INNER_B[outer], 50_000)
    ksft_eq(b.checksum_errors(), 0)


def test_bond_fails_over():
    def side(remote, inner):
        yield "link add bond0 mtu 1400 type bond mode active-backup miimon 100"
        for key in 1, 2:
            yield add(f"t{key}", remote, key, "keepalive 1 timeout 4")
            yield f"link set t{key} master bond0"
        yield "link set bond0 type bond primary t1"
        yield from rig.ethernet("bond0", inner, 9)

    a, b = rig.cabled(side(OUTER_B[4], INNER_A), side(OUTER_A[4], INNER_B))

    def wait_until_active(dev):
        for ns in a, b:
            wait_for(lambda ns=ns: ns.settings("bond0").get("active_slave") == dev, dev)
        rig.echo(a, b, INNER_B[4])

    wait_until_active("t1")
    # Each end of t1 now ignores the other, and is told nothing of that.
    b.ip("link set t1 type udptun key 3")
    wait_until_active("t2")
    b.ip("link set t1 type udptun key 1")
    wait_until_active("t1")


def test_device():
    ns = rig.Namespace()
    ns.ip(add("t0", OUTER_B[4]), "link set t0 up", "link set t0 address 00:00:5e:00:53:09")
    link = ns.link()
    ksft_eq((link["link_type"], link["address"]), ("ether", "00:00:5e:00:53:09"))
    ksft_eq(set(link["flags"]), {"BROADCAST", "MULTICAST", "UP", "LOWER_UP"})

    cases = {
        "link set t0 type udptun mode ip": "mode cannot be changed",
        "link set t0 type udptun nokey": "mode ethernet needs a key",
        add("t1 address 01:00:5e:00:00:01", OUTER_B[4], 2): "address must be",
        add("t1 mtu 65487", OUTER_B[4], 2): "mtu is too large",
    }
    for message, error in zip(cases.values(), ns.ip_errors(*cases)):
        ksft_in(message, error or "")


if __name__ == "__main__":
    rig.main(globals())
