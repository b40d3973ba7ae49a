#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""One device for all peers, driven by routes, tc and BPF."""

# pylint: disable=missing-function-docstring

import socket
from pathlib import Path

import rig
import wire
from ksft import ksft_eq, ksft_ge, ksft_true, ksft_variants
from rig import INNER_A, INNER_B, OUTER, OUTER_A, OUTER_B, PORT, tunnel, wait_for

PROGRAMS = Path(__file__).with_name("reflect.bpf.o")
SECOND_A = {4: "192.0.2.9", 6: "2001:db8::9"}
SECOND_B = {4: "192.0.2.3", 6: "2001:db8::3"}
ENCAP = {4: "encap ip", 6: "encap ip6"}


def network(outer):
    return rig.cabled(
        [*tunnel("external", INNER_A), f"addr add {SECOND_A[outer]} dev eth0 nodad"],
        [f"addr add {SECOND_B[outer]} dev eth0 nodad"],
    )


def tunnel_key(ns, words):
    ns.run(
        "tc -batch -",
        "qdisc add dev t0 clsact\n"
        f"filter add dev t0 egress matchall action tunnel_key set {words}\n",
    )


@ksft_variants(OUTER)
def test_routes_choose_peer_and_key(outer):
    a, b = network(outer)
    capture = rig.Capture(b)
    ttl, tos = {4: ("ttl", "tos"), 6: ("hoplimit", "tc")}[outer]
    source = f"src {OUTER_A[outer]}"
    more = f"src {SECOND_A[outer]} {ttl} 9 {tos} 0x28"
    a.ip(
        f"route add 203.0.113.1 {ENCAP[outer]} id 0 dst {OUTER_B[outer]} {source} dev t0",
        f"route add 203.0.113.2 {ENCAP[outer]} id 4294967295 dst {SECOND_B[outer]} {more} dev t0",
    )
    for to, key, expected in (
        ("203.0.113.1", 0, (OUTER_A[outer], OUTER_B[outer], 64, 0)),
        ("203.0.113.2", 2**32 - 1, (SECOND_A[outer], SECOND_B[outer], 9, 0x28)),
    ):
        a.udp_to(to).send(b"x")
        packet, udp = capture.next()
        ksft_eq((packet.src, packet.dst, packet.ttl, packet.dsfield), expected)
        ksft_eq((udp.dport, udp.payload), (PORT, wire.gre(key, udp.payload[8:])))


def test_mark_of_the_packet_routes_its_datagram():
    a, _ = network(4)
    a.ip(f"route add {INNER_B[4]} encap ip id 1 dst {OUTER_B[4]} dev t0")
    a.ip(f"rule add fwmark 5 to {OUTER_B[4]} prohibit")
    marked = a.udp_to(INNER_B[4])
    marked.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, 5)
    for words in "fwmark 0", "fwmark 6":
        a.ip(f"link set t0 type udptun {words}")
        marked.send(b"x")
    ksft_eq((a.counters()["tx_carrier"], a.counters()["tx_packets"]), (1, 1))


def test_bad_metadata():
    reasons = rig.DropReasons()
    a, _ = network(4)
    bad = f"id {2**32} dst {OUTER_B[4]}", "id 1", "id 1 dst 233.252.0.1"
    a.ip(*(f"route add 203.0.113.{n} encap ip {words} dev t0" for n, words in enumerate(bad, 1)))
    for to in "203.0.113.1", "203.0.113.2", "203.0.113.3", INNER_B[4]:
        a.udp_to(to).send(b"x")
    ksft_eq((a.counters()["tx_errors"], a.counters()["tx_packets"]), (4, 0))
    ksft_ge(reasons.seen()["TUNNEL_TXINFO"], 4)


def test_rules_match_the_key():
    rig.stay_on_one_cpu()
    a, b = network(4)
    a.ip("rule add pref 9 table local", "rule del pref 0", "rule add pref 1 tun_id 5 blackhole")
    inbox, peer = a.udp(INNER_A[4], 9), b.udp_to(OUTER_A[4], PORT)
    for key in 4, 5, 6:
        peer.send(wire.gre(key, wire.udp_packet(INNER_B[4], INNER_A[4], 9, bytes([key]))))
    ksft_eq([inbox.recv(1)[0] for _ in range(2)], [4, 6])


def test_received_metadata_sends_nothing():
    a, b = network(4)
    a.run(
        "tc -batch -",
        "qdisc add dev t0 clsact\n"
        "filter add dev t0 ingress matchall action mirred egress redirect dev t0\n",
    )
    b.udp_to(OUTER_A[4], PORT).send(wire.gre(1, wire.udp_packet(INNER_B[4], INNER_A[4], 9, b"x")))
    wait_for(lambda: a.counters()["tx_errors"], "the drop")
    ksft_eq(a.counters()["tx_packets"], 0)


@ksft_variants(
    [rig.KsftNamedVariant("ip", "ip", 4), rig.KsftNamedVariant("ethernet", "ethernet", 6)]
)
def test_tc(mode, outer):
    """The far end is a tunnel with that key, on another port."""
    far_end = f"port 7000 dstport {PORT} remote {OUTER_A[outer]} key 7 mode {mode}"
    a, b = rig.cabled(
        tunnel(f"external mode {mode}", INNER_A),
        [f"link add t0 type udptun {far_end}", *rig.addresses("t0", INNER_B)],
    )
    tunnel_key(a, f"id 7 src_ip {OUTER_A[outer]} dst_ip {OUTER_B[outer]} dst_port 7000")
    rig.carries(a, b)

    # The metadata has taken the place of the route, by which the sender would be told.
    a.ip("link set eth0 mtu 1300")
    before, inbox = a.counters(), b.udp(INNER_B[4], 9)
    a.udp_to(INNER_B[4]).send(bytes(1350))
    ksft_eq((len(inbox.recv(2000)), (a.counters() - before)["tx_errors"]), (1350, 0))


def test_bpf():
    """One program notes the peer and key of what arrives, and the other sends to them."""
    a, b = network(4)
    a.run(
        [
            *"unshare --mount sh -ec".split(),
            """mount -t bpf none /mnt
            bpftool prog loadall "$0" /mnt/programs
            bpftool net attach tcx_ingress pinned /mnt/programs/note dev t0
            bpftool net attach tcx_egress pinned /mnt/programs/answer dev t0""",
            PROGRAMS,
        ]
    )
    inbox = a.udp(INNER_A[4], 9)
    for address, key in (OUTER_B[4], 11), (SECOND_B[4], 12):
        peer = b.udp(address, PORT)
        packet = wire.udp_packet(INNER_B[4], INNER_A[4], 9, b"hello")
        peer.sendto(wire.gre(key, packet), (OUTER_A[4], PORT))
        inbox.sendto(*inbox.recvfrom(100))
        reply = peer.recv(100)
        ksft_eq(reply, wire.gre(key, reply[8:]))
        ksft_true(reply.endswith(b"hello"))


if __name__ == "__main__":
    rig.main(globals())
