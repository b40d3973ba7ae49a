#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The carrier, and what the tunnel tells of its peer."""

# pylint: disable=missing-function-docstring

import socket
import time

import rig
import rtnl
import wire
from ksft import ksft_eq, ksft_ge, ksft_in, ksft_lt, ksft_not_in, ksft_true
from rig import INNER_A, INNER_B, OUTER_A, OUTER_B, PORT, tunnel, wait_for

KEEPALIVE = wire.gre(1)
PACKET = wire.gre(1, wire.udp_packet(INNER_B[4], INNER_A[4], 9, b"hello"))
# The manual's limits on moves.
BURST, PER_SECOND = 20, 10


def has_carrier(requests):
    return bool(requests.get("t0").flags & rtnl.IFF_LOWER_UP)


def test_timeout():
    beyond = "203.0.113.1"
    routes = (
        "link add spare up type dummy",
        f"route add {beyond} dev t0 metric 1",
        f"route add {beyond} dev spare metric 2",
    )
    a, b = rig.cabled([*tunnel("key 1 roaming timeout 3", INNER_A), *routes])
    a.sysctl({"ipv4/conf/all/ignore_routes_with_linkdown": 1})
    requests, site = a.rtnl(), b.udp_to(OUTER_A[4], PORT)

    def leaves_by(dev):
        return f"dev {dev} " in a.ip(f"route get {beyond}")

    ksft_eq((has_carrier(requests), leaves_by("spare")), (False, True))
    ksft_not_in("last_heard", a.settings())
    for payload in KEEPALIVE, PACKET:
        with rig.repeating(lambda payload=payload: site.send(payload)):
            wait_for(lambda: leaves_by("t0"), "the route to come back")
        wait_for(lambda: not has_carrier(requests), "the carrier to go")
        ksft_ge(rtnl.state_of(requests.get("t0"))["last_heard"], 3000, "it went too soon")
        wait_for(lambda: leaves_by("spare"), "the route to fail over")

    for words, carrier in ("timeout 0", True), ("timeout 3", False), ("timeout 600", True):
        a.ip(f"link set t0 type udptun {words}")
        ksft_eq(has_carrier(requests), carrier, words)


def test_steady_peer_keeps_the_carrier():
    a, b = rig.cabled(tunnel("key 1 roaming timeout 2", INNER_A))
    requests, site = a.rtnl(), b.udp_to(OUTER_A[4], PORT)
    site.send(KEEPALIVE)
    wait_for(lambda: has_carrier(requests), "the carrier")
    # A slow machine may really be silent for that long, so compare with what the tunnel has heard.
    for _ in range(30):
        site.send(KEEPALIVE)
        time.sleep(0.1)
        link = requests.get("t0")
        ksft_true(link.flags & rtnl.IFF_LOWER_UP or rtnl.state_of(link)["last_heard"] >= 2000)


def test_both_ends_wait_to_hear():
    """The hub answers a new peer at once. Its next keepalive is an hour away."""
    a, b = rig.cabled(tunnel("key 1 roaming keepalive 3600 timeout 9000", INNER_A))
    b.ip(*tunnel(f"key 1 remote {OUTER_A[4]} keepalive 3600 timeout 9000", INNER_B))
    rig.echo(b, a, INNER_A[4])


def test_dev_goes():
    a, elsewhere = rig.Namespace(), rig.Namespace()
    a.ip(
        "link add eth0 index 50 type dummy",
        "link add eth1 type dummy",
        *tunnel("key 1 roaming dev eth0", INNER_A),
        f"link add t1 up type udptun port {PORT} key 2 roaming dev eth1",
    )
    requests = a.rtnl()
    ksft_true(has_carrier(requests))

    a.ip(f"link set eth0 netns {elsewhere.path}")
    wait_for(lambda: not has_carrier(requests), "the carrier to go")
    elsewhere.ip(f"link set eth0 netns {a.path}")
    wait_for(lambda: has_carrier(requests), "the carrier to come back")

    a.ip("link set t0 down", "link del eth0", "link set t0 up", "link set t0 type udptun key 3")
    ksft_true(not has_carrier(requests))
    ksft_in("LOWER_UP", a.link("t1")["flags"])
    a.ip("link set t0 type udptun dev eth1")
    ksft_true(has_carrier(requests))


class Monitor:
    """Listens as ip monitor link does."""

    def __init__(self, ns):
        self.sock = ns.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        self.sock.bind((0, rtnl.RTMGRP_LINK))

    def until_port(self, port):
        """Return the tunnel's state in each message, up to one that has this peer."""
        states = []
        while not states or states[-1]["peer_port"] != port:
            link = rtnl.link_in(self.sock.recv(8192)[16:])
            if link.attrs[rtnl.IFLA_IFNAME] == b"t0\0":
                states.append(rtnl.state_of(link))
        return states


def test_moves_are_shown():
    a, b = rig.cabled(tunnel(f"key 1 roaming remote {OUTER_B[4]} dstport 7000", INNER_A))
    monitor = Monitor(a)
    for moves, port in enumerate((7001, 7002, 7003), 1):
        b.udp(OUTER_B[4], port).sendto(KEEPALIVE, (OUTER_A[4], PORT))
        ksft_eq(monitor.until_port(port)[-1]["moves"], moves)

    shown = a.settings()
    ksft_eq([shown[word] for word in ("remote", "dstport")], [OUTER_B[4], 7000])
    ksft_eq([shown[word] for word in ("peer", "peer_port", "moves")], [OUTER_B[4], 7003, 3])
    ksft_ge(shown["last_heard"], 100)
    ksft_in(f"peer {OUTER_B[4]} peer_port 7003 last_heard ", a.run("ip -d link show t0").stdout)


def test_flapping_costs_bounded_work():
    a, b = rig.cabled(tunnel(f"key 1 roaming local {OUTER_A[4]}", INNER_A))
    monitor, sites = Monitor(a), [b.udp_to(OUTER_A[4], PORT) for _ in range(3)]
    last = sites.pop()
    rig.echo(b, a, OUTER_A[4])

    start = time.monotonic()
    for site in sites * 200:
        site.send(KEEPALIVE)
    wait_for(lambda: a.counters()["rx_packets"] == 400, "all of the datagrams")
    with rig.repeating(lambda: last.send(KEEPALIVE)):
        states = monitor.until_port(last.getsockname()[1])
    allowed = PER_SECOND * (time.monotonic() - start) + 2
    ksft_lt(states[-1]["moves"], BURST + allowed)
    ksft_lt(len(states), allowed)


if __name__ == "__main__":
    rig.main(globals())
