#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""MTUs, and the ICMP errors that the tunnel sends and passes on."""

# pylint: disable=missing-function-docstring

import socket
import struct

import rig
import rtnl
import wire
from ksft import KsftNamedVariant, ksft_eq, ksft_gt, ksft_in, ksft_variants
from rig import FAR_B, INNER_A, INNER_B, OUTER, OUTER_A, OUTER_B, OVERHEAD, PORT, ends, tunnel

# Types of ICMP and ICMPv6.
UNREACHABLE, TOO_BIG, TIME_EXCEEDED = {4: 3, 6: 1}, {4: 3, 6: 2}, {4: 11, 6: 3}

ONLY_MARKED = f"""
    table inet filter {{
        chain out {{
            type filter hook postrouting priority filter
            udp dport {PORT} meta mark != 7 drop
        }}
    }}"""
DEAF = """
    table inet filter {
        chain in {
            type filter hook input priority filter
            icmp type destination-unreachable drop
            icmpv6 type packet-too-big drop
        }
    }"""


class Probe:
    """An inner sender that forbids fragments and listens for ICMP errors."""

    def __init__(self, ns, inner, dev=""):
        self.inner = inner
        self.sock = ns.socket(wire.family(INNER_B[inner]))
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, dev.encode())
        self.sock.connect((INNER_B[inner], 9))
        level, discover, errors = {
            4: (socket.IPPROTO_IP, rig.IP_MTU_DISCOVER, rig.IP_RECVERR),
            6: (socket.IPPROTO_IPV6, rig.IPV6_MTU_DISCOVER, rig.IPV6_RECVERR),
        }[inner]
        self.sock.setsockopt(level, discover, rig.PMTUDISC_DO)
        self.sock.setsockopt(level, errors, 1)

    def error_for(self, length=100):
        """Send one packet of that length, and return the error's type and the MTU in it."""
        self.sock.send(bytes(length - OVERHEAD[self.inner]))
        _, [(_, _, error)], _, _ = self.sock.recvmsg(2000, 200, socket.MSG_ERRQUEUE)
        _, _, kind, _, _, mtu = struct.unpack_from("IBBBBI", error)
        return kind, mtu


def far_tunnel(outer, words="", in_router=()):
    return rig.routed(
        tunnel(f"{ends(OUTER_A[outer], FAR_B[outer])} {words}", INNER_A),
        in_router,
        tunnel(f"{ends(FAR_B[outer], OUTER_A[outer])} {words}", INNER_B),
    )


def test_default_mtu():
    ns = rig.Namespace()
    ns.ip(
        "link add wide up mtu 9000 type dummy",
        "link add narrow up mtu 1290 type dummy",
        *rig.addresses("wide", OUTER_A),
        *rig.addresses("narrow", FAR_B),
    )
    cases = {
        f"type udptun remote {OUTER_B[4]}": 8972,
        f"type udptun remote {OUTER_B[6]}": 8952,
        f"type udptun remote {rig.FAR_ROUTER[4]}": 1280,
        f"type udptun remote {INNER_B[4]}": 1472,
        "type udptun roaming from any": 1452,
        "type udptun roaming from any dev wide": 8952,
        f"mtu 1300 type udptun remote {OUTER_B[4]}": 1300,
        "type udptun roaming from 198.51.100.0/24": 1472,
        "type udptun roaming from 2001:db8:1::/64": 1452,
    }
    ns.ip(*(f"link add t{n} {words} port {PORT + n}" for n, words in enumerate(cases)))

    def mtus():
        rows = (
            line.split() for line in ns.run("ip -oneline link show type udptun").stdout.splitlines()
        )
        return [int(row[row.index("mtu") + 1]) for row in rows]

    ksft_eq(mtus(), list(cases.values()))

    # It follows a new path, unless the user has chosen it.
    ns.ip(
        "link set t1 mtu 2000", *(f"link set t{n} type udptun remote 192.0.2.9" for n in (1, 3, 6))
    )
    ksft_eq(mtus(), [8972, 2000, 1280, 8972, 1452, 8952, 1300, 1472, 1452])


@ksft_variants(OUTER)
def test_default_mtu_before_ipsec_has_keys(outer):
    ns = rig.Namespace()
    ns.ip(
        "link set lo up",
        "link add eth0 mtu 1400 type dummy",
        *rig.addresses("eth0", OUTER_A),
        f"xfrm policy add src {OUTER_A[outer]} dst {OUTER_B[outer]} dir out "
        "tmpl proto esp mode transport",
        *tunnel(ends(OUTER_A[outer], OUTER_B[outer]), INNER_A),
    )
    ksft_eq(ns.link()["mtu"], 1400 - OVERHEAD[outer])
    ns.udp_to(INNER_B[4]).send(bytes(1000))
    ksft_gt(1000, ns.counters("eth0")["tx_bytes"], "it was sent in clear")


def test_default_mtu_follows_the_first_peer():
    """An MTU that the user chose stays, even if it is the one that the tunnel would start with."""
    choices = "mtu 1452", "mtu 1300", ""
    a, b = rig.cabled(
        f"link add t{n} up {mtu} type udptun port {PORT + n} roaming from any"
        for n, mtu in enumerate(choices)
    )
    requests = a.rtnl()

    def mtus():
        return [rtnl.mtu_of(requests.get(f"t{n}")) for n in range(len(choices))]

    ksft_eq(mtus(), [1452, 1300, 1452])
    for n in range(len(choices)):
        b.udp_to(OUTER_A[4], PORT + n).send(b"")
    rig.wait_for(lambda: mtus()[-1] == 1472, "the new MTU")
    ksft_eq(mtus(), [1452, 1300, 1472])


@ksft_variants(OUTER)
def test_narrow_first_hop(outer):
    a, b = rig.tunnelled(outer)
    rig.echo(a, b, INNER_B[4])
    a.ip("link set eth0 mtu 1400")
    mtu = 1400 - OVERHEAD[outer]
    for inner in 4, 6:
        ksft_eq(Probe(a, inner).error_for(mtu + 1), (TOO_BIG[inner], mtu))
        rig.echo(a, b, INNER_B[inner], mtu - OVERHEAD[inner])
    ksft_eq(a.counters()["tx_errors"], 2)


@ksft_variants(
    [
        KsftNamedVariant("firewall_over_ipv4", 4, "nft -f -"),
        KsftNamedVariant("firewall_over_ipv6", 6, "nft -f -"),
        KsftNamedVariant("lo_down", 4, "ip link set lo down"),
    ]
)
def test_narrow_first_hop_without_icmp(outer, command):
    """The host cannot send an error to itself."""
    a, b = rig.tunnelled(outer)
    a.ip("link set eth0 mtu 1400")
    a.run(command, DEAF)
    for inner in 4, 6:
        rig.transfer(a, b, INNER_B[inner], 50_000)
    heard = a.snmp()
    ksft_eq(heard["IcmpInDestUnreachs"] + heard["Icmp6InPktTooBigs"], 0)


@ksft_variants(OUTER)
def test_narrow_middle(outer):
    """The first packet that is too long brings the news."""
    a, _, b = far_tunnel(outer, in_router=["link set eth1 mtu 1400"])
    rig.echo(a, b, INNER_B[4])
    mtu = 1400 - OVERHEAD[outer]
    # The first is refused by the router, and the second by the tunnel, which has then learned.
    for inner, refused_here in (outer, 0), (10 - outer, 1):
        ksft_eq(Probe(a, inner).error_for(mtu + 1), (TOO_BIG[inner], mtu))
        ksft_eq(a.counters()["tx_errors"], refused_here)


@ksft_variants(OUTER)
def test_tcp_through_narrow_middle(outer):
    """Neither end's own link shows that the way from A to B is narrow."""
    narrow = [f"route add {FAR_B[outer]} dev eth1 mtu lock 1400"]
    a, _, b = far_tunnel(outer, in_router=narrow)
    # Without segmentation, veth would carry long packets whatever the MTU.
    a.run("ethtool -K eth0 tx-udp_tnl-csum-segmentation off")
    rig.carries(a, b)
    ksft_gt(a.snmp()["IcmpInDestUnreachs"], 0)
    ksft_gt(a.snmp()["Icmp6InPktTooBigs"], 0)


@ksft_variants(OUTER)
def test_fragments(outer):
    """A packet whose sender cannot make it shorter is sent in fragments."""
    a, b = rig.tunnelled(outer)
    a.ip("link set eth0 mtu 1280")
    inbox4, inbox6 = b.udp(INNER_B[4], 9), b.udp(INNER_B[6], 9)

    def arrives(sender, inbox, size):
        sender.send(bytes(size))
        ksft_eq(len(inbox.recv(2000)), size)

    arrives(a.udp_to(INNER_B[6]), inbox6, 1280 - OVERHEAD[6])
    ksft_eq(Probe(a, 6).error_for(1281), (TOO_BIG[6], 1280))

    without_df = a.udp_to(INNER_B[4])
    without_df.setsockopt(socket.IPPROTO_IP, rig.IP_MTU_DISCOVER, rig.PMTUDISC_DONT)
    arrives(without_df, inbox4, 1400)
    a.ip("link set t0 type udptun df set")
    arrives(without_df, inbox4, 1400)
    a.ip("link set t0 type udptun df unset")
    arrives(Probe(a, 4).sock, inbox4, 1400)
    rig.transfer(a, b, INNER_B[4], 50_000)
    ksft_eq(a.counters()["tx_errors"], 1)


@ksft_variants(OUTER)
def test_icmp_errors(outer):
    a, _, b = far_tunnel(outer)
    rig.echo(a, b, INNER_B[4])

    def expect(kinds, hops=64):
        for inner in 4, 6:
            probe = Probe(a, inner)
            if inner == 4:
                probe.sock.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, hops)
            else:
                probe.sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS, hops)
            ksft_eq(probe.error_for()[0], kinds[inner])

    # So that no error comes from B's inner addresses.
    b.ip("link del t0")
    expect(UNREACHABLE)
    a.ip("link set t0 type udptun ttl 1")
    expect(UNREACHABLE)
    a.ip("link set t0 type udptun ttl inherit")
    expect(TIME_EXCEEDED, hops=1)
    ksft_eq(a.counters()["tx_errors"], 0)

    a.ip(f"route add unreachable {FAR_B[outer]}")
    expect(UNREACHABLE)
    ksft_eq(a.counters()["tx_carrier"], 2)


@ksft_variants(OUTER)
def test_fwmark(outer):
    """Everything is routed into the tunnel, except what the tunnel has marked."""
    a, _, b = far_tunnel(outer, in_router=["link set eth1 mtu 1400"])
    a.ip(f"route add {FAR_B[outer]} dev t0", f"route add default via {OUTER_B[outer]} table 7")
    a.run(f"ip -{outer} rule add fwmark 7 table 7")
    a.udp_to(INNER_B[4]).send(b"x")
    ksft_eq(a.counters()["collisions"], 1)

    a.ip("link set t0 mtu 1450 type udptun fwmark 7")
    a.run("nft -f -", ONLY_MARKED)
    rig.echo(a, b, INNER_B[4])
    # The marked route learns the MTU.
    for inner in 4, 6:
        ksft_eq(Probe(a, inner).error_for(1450), (TOO_BIG[inner], 1400 - OVERHEAD[outer]))
    ksft_eq(a.counters()["tx_errors"], 2)


def test_errors_reach_other_senders():
    """The sender is another host, or the tunnel's device is in a VRF or in another namespace."""
    a, _ = rig.cabled(tunnel(ends(OUTER_A[4], OUTER_B[4]), INNER_A))
    host = rig.host_behind(a)

    def expect(ns, where, dev=""):
        for inner in 4, 6:
            ksft_eq(Probe(ns, inner, dev).error_for()[0], UNREACHABLE[inner], where)

    expect(host, "forwarded")
    in_vrf = "link add red up type vrf table 10", "addr flush dev t0", "link set t0 master red"
    a.ip(*in_vrf, *rig.addresses("t0", INNER_A))
    expect(a, "in a VRF", "red")
    a.ip(f"link set t0 netns {host.path}")
    host.ip(*rig.addresses("t0", INNER_A))
    expect(host, "in another namespace")


class Complainer:
    """Has B send errors about datagrams from A's tunnel, and sees what A passes on."""

    def __init__(self, outer):
        rig.stay_on_one_cpu()
        self.outer, self.sport = outer, PORT
        self.a, b = rig.cabled(tunnel(f"remote {OUTER_B[outer]}", INNER_A))
        protocol = socket.IPPROTO_ICMP if outer == 4 else socket.IPPROTO_ICMPV6
        self.raw = b.socket(wire.family(OUTER_B[outer]), socket.SOCK_RAW, protocol)
        rig.echo(b, self.a, OUTER_A[outer])
        self.passed_on = rig.Capture(self.a, "lo").sock

    def send(self, inner, mtu=None, src=None, dst=None, sport=None, dport=PORT):
        """Say that the port is closed, or that `mtu` is the limit."""
        src, dst = src or OUTER_A[self.outer], dst or OUTER_B[self.outer]
        quote = wire.udp_packet(src, dst, dport, inner, sport=sport or self.sport)[:200]
        if mtu is None:
            kind, code = UNREACHABLE[self.outer], {4: 3, 6: 4}[self.outer]
        else:
            kind, code = TOO_BIG[self.outer], {4: 4, 6: 0}[self.outer]
        message = struct.pack("!BBHI", kind, code, 0, mtu or 0) + quote
        self.raw.sendto(
            message[:2] + wire.checksum(message) + message[4:], (OUTER_A[self.outer], 0)
        )

    def relayed(self, version, to=None, **error):
        """Return the MTU, or else 0, of each error that results from one about a long packet."""
        self.send(
            wire.udp_packet(INNER_A[version], to or INNER_B[version], 9, bytes(1372)), **error
        )
        # This one is always passed on, and marks the end.
        last = wire.udp_packet(INNER_A[4], INNER_B[4], 9, b"last")
        self.send(last)
        mtus = []
        while True:
            data, (_, _, direction, *_) = self.passed_on.recvfrom(2000)
            if direction == socket.PACKET_HOST:
                if data.endswith(last):
                    return mtus
                mtus.append(int.from_bytes(wire.parse_ip(data).payload[4:8], "big"))


@ksft_variants(OUTER)
def test_errors_about_others_are_ignored(outer):
    router = Complainer(outer)
    stranger = {4: "192.0.2.9", 6: "2001:db8::9"}
    for inner in 4, 6:
        ksft_eq(router.relayed(inner), [0])
        for wrong in (
            {"src": stranger[outer]},
            {"dst": stranger[outer]},
            {"sport": PORT + 1},
            {"dport": PORT + 1},
            # The inner packet's route leads elsewhere, or nowhere.
            {"to": stranger[inner]},
            {"to": FAR_B[inner]},
        ):
            ksft_eq(router.relayed(inner, **wrong), [], (inner, wrong))

    router.a.ip("link set t0 type udptun srcport 5000 5009")
    router.sport = 5005
    for port, errors in (4999, []), (5000, [0]), (5009, [0]), (5010, []):
        ksft_eq(router.relayed(4, sport=port), errors, port)


@ksft_variants(OUTER)
def test_quoted_mtu(outer):
    router = Complainer(outer)
    for inner in 4, 6:
        ksft_eq(router.relayed(inner, mtu=1400), [1400 - OVERHEAD[outer]])
    ksft_eq(router.relayed(4, mtu=1280), [1280 - OVERHEAD[outer]])
    ksft_eq(router.relayed(6, mtu=1280), [1280])

    least = {4: 68 + OVERHEAD[4], 6: 1280}[outer]
    for inner in 4, 6:
        for mtu in 0, 68, least - 1:
            ksft_eq(router.relayed(inner, mtu=mtu), [], (inner, mtu))
    ksft_in(router.relayed(6, mtu=least), ([], [1280]))


if __name__ == "__main__":
    rig.main(globals())
