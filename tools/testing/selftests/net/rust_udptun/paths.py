#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The network beneath: loops, VRFs, policy routing, and addresses that come and go."""

# pylint: disable=missing-function-docstring

import socket

import rig
import wire
from ksft import ksft_eq, ksft_ge, ksft_true, ksft_variants
from rig import FAR_B, INNER_A, INNER_B, OUTER, OUTER_A, OUTER_B, OVERHEAD, PORT, ends, tunnel


@ksft_variants(OUTER)
def test_loop(outer):
    a, b = rig.tunnelled(outer)
    rig.echo(a, b, INNER_B[4])
    a.ip(f"route add {OUTER_B[outer]} dev t0")
    for _ in range(3):
        a.udp_to(INNER_B[4]).send(b"x")
    ksft_eq((a.counters()["tx_errors"], a.counters()["collisions"]), (3, 3))

    a.ip(f"route del {OUTER_B[outer]} dev t0")
    inbox = b.udp(INNER_B[4], 9)
    a.udp_to(INNER_B[4]).send(b"at once")
    ksft_eq(inbox.recv(10), b"at once")


@ksft_variants(OUTER)
def test_loop_of_two(outer):
    ns = rig.Namespace()
    ns.ip(
        "link set lo up",
        *tunnel(f"remote {FAR_B[outer]}", INNER_A),
        f"link add t1 type udptun port {PORT + 1} remote {INNER_B[outer]}",
        *rig.addresses("t1", rig.FAR_ROUTER),
    )
    ns.udp_to(INNER_B[4]).send(b"x")
    ksft_ge(ns.counters("t0")["tx_errors"] + ns.counters("t1")["tx_errors"], 1)


def test_nested():
    def side(local, remote, middle, far_middle, inner):
        return (
            *tunnel(ends(local[4], remote[4]), middle, "t1"),
            *tunnel(ends(middle[6], far_middle[6]), inner),
        )

    a, b = rig.cabled(
        side(OUTER_A, OUTER_B, rig.FAR_ROUTER, FAR_B, INNER_A),
        side(OUTER_B, OUTER_A, FAR_B, rig.FAR_ROUTER, INNER_B),
    )
    ksft_eq(a.link()["mtu"], 1500 - OVERHEAD[4] - OVERHEAD[6])
    a.run("ethtool -K eth0 tx off")
    rig.carries(a, b)


@ksft_variants(OUTER)
def test_underlay_in_vrf(outer):
    in_vrf = (
        "link add red up type vrf table 10",
        "addr flush dev eth0",
        "link set eth0 master red",
        *rig.ethernet("eth0", OUTER_A, 1),
    )
    a, b = rig.cabled(
        [*in_vrf, *tunnel(f"{ends(OUTER_A[outer], OUTER_B[outer])} dev red", INNER_A)],
        tunnel(ends(OUTER_B[outer], OUTER_A[outer]), INNER_B),
    )
    ksft_eq(a.link()["mtu"], 1500 - OVERHEAD[outer])
    rig.carries(a, b, [4])
    a.ip("link set t0 type udptun dev eth0")
    rig.echo(a, b, INNER_B[6])

    a.ip("link set t0 type udptun nodev")
    before = a.counters()
    a.udp_to(INNER_B[4]).send(b"x")
    ksft_ge((a.counters() - before)["tx_carrier"], 1)


def test_tunnel_in_vrf():
    create, *addresses = tunnel(ends(OUTER_A[4], OUTER_B[4]), INNER_A)
    a, b = rig.cabled(
        ["link add red up type vrf table 10", create, "link set t0 master red", *addresses],
        tunnel(ends(OUTER_B[4], OUTER_A[4]), INNER_B),
    )
    for inner in 4, 6:
        inbox = a.socket(wire.family(INNER_A[inner]))
        inbox.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"red")
        inbox.bind((INNER_A[inner], 9))
        client = b.udp_to(INNER_A[inner])
        client.send(b"x")
        inbox.sendto(*inbox.recvfrom(10))
        ksft_eq(client.recv(10), b"x")


@ksft_variants(OUTER)
def test_routing_by_inherited_tos(outer):
    a, b = rig.tunnelled(outer, "tos inherit")
    a.run(f"ip -{outer} rule add to {OUTER_B[outer]} tos 0x10 prohibit")
    inbox = b.udp(INNER_B[4], 9)
    sender = a.socket(socket.AF_INET)
    for tos in 0, 0x10, 0, 0x10, 0x08:
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, tos)
        sender.sendto(bytes([tos]), (INNER_B[4], 9))
    ksft_eq(sorted(inbox.recv(1)[0] for _ in range(3)), [0, 0, 0x08])
    ksft_eq(a.counters()["tx_carrier"], 2)


@ksft_variants(OUTER)
def test_address_changes(outer):
    """Neither the source address nor the route outlives its time in the cache."""
    a, b = rig.cabled(
        tunnel(f"remote {OUTER_B[outer]}", INNER_A), tunnel(f"remote {OUTER_A[outer]}", INNER_B)
    )
    new, prefix = {4: ("192.0.2.3", 24), 6: ("2001:db8::3", 64)}[outer]
    a.sysctl({"ipv4/conf/eth0/promote_secondaries": 1})
    sender = a.udp_to(INNER_B[4])
    with rig.repeating(lambda: sender.send(b"x")):
        rig.echo(a, b, INNER_B[4])
        a.ip(f"addr add {new}/{prefix} dev eth0", f"addr del {OUTER_A[outer]}/{prefix} dev eth0")
        b.ip(f"link set t0 type udptun remote {new}")
        rig.echo(a, b, INNER_B[4])
    capture = rig.Capture(b)
    a.udp_to(INNER_B[4]).send(b"x")
    ksft_eq(capture.next()[0].src, new)


@ksft_variants(OUTER)
def test_local_address_comes_later(outer):
    local, prefix = {4: ("192.0.2.3", 24), 6: ("2001:db8::3", 64)}[outer]
    a, b = rig.cabled(
        tunnel(ends(local, OUTER_B[outer]), INNER_A), tunnel(ends(OUTER_B[outer], local), INNER_B)
    )
    a.udp_to(INNER_B[4]).send(b"x")
    ksft_true(a.counters()["tx_carrier"])
    a.ip(f"addr add {local}/{prefix} dev eth0")
    rig.echo(a, b, INNER_B[4])


class TwoUplinks:
    """A roaming end A whose peer is beyond two links, eth0 and eth1, and is routed by eth0."""

    def __init__(self, outer):
        self.a, self.b = a, b = rig.cabled(tunnel("roaming from any", INNER_A))
        self.address = {4: "192.0.2.130", 6: "2001:db8:3::2"}[outer]
        a.sysctl({"ipv6/conf/all/keep_addr_on_down": 1})
        a.ip(
            f"link add eth1 type veth peer name eth1 netns {b.path}",
            *rig.ethernet("eth1", FAR_B, 1),
            f"route add {self.address} via {OUTER_B[outer]} metric 1",
            f"route add {self.address} via {rig.FAR_ROUTER[outer]} metric 2",
        )
        b.ip(*rig.ethernet("eth1", rig.FAR_ROUTER, 2), f"addr add {self.address} dev lo")
        a.settle("eth1")
        b.settle("eth1")
        self.peer, self.inbox = b.udp(self.address, PORT), a.udp(INNER_A[4], 9)

    def reach_at(self, address):
        self.peer.sendto(wire.udp_packet(INNER_B[4], INNER_A[4], 9, b"x"), (address, PORT))
        self.inbox.recv(1)

    def answers_from(self):
        self.inbox.sendto(b"x", (INNER_B[4], 9))
        return self.peer.recvfrom(100)[1][0]


@ksft_variants(OUTER)
def test_failover(outer):
    """The first uplink keeps its address, but a reply from that would get no answer."""
    net = TwoUplinks(outer)
    route = f"{net.address} via {OUTER_B[outer]} metric 1"
    net.reach_at(OUTER_A[outer])
    ksft_eq(net.answers_from(), OUTER_A[outer])
    net.a.ip(f"route del {route}")
    ksft_eq(net.answers_from(), FAR_B[outer], "the route went")

    net.a.ip(f"route add {route}")
    net.reach_at(OUTER_A[outer])
    ksft_eq(net.answers_from(), OUTER_A[outer])
    net.a.ip("link set eth0 down")
    ksft_eq(net.answers_from(), FAR_B[outer], "the link went")


@ksft_variants(OUTER)
def test_answers_from_where_it_was_reached(outer):
    """A NAT lets no other reply through, even if the route leaves by another device."""
    net = TwoUplinks(outer)
    service = {4: "203.0.113.130", 6: "2001:db8:4::1"}[outer]
    net.a.ip(f"addr add {service} dev lo")
    net.b.ip(f"route add {service} via {OUTER_A[outer]}")
    for address in FAR_B[outer], service:
        net.reach_at(address)
        ksft_eq(net.answers_from(), address)


if __name__ == "__main__":
    rig.main(globals())
