#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# slow guests: sites
"""What a bare tunnel does also holds with a key, for Ethernet and with external."""

# pylint: disable=missing-function-docstring

import ctypes
import itertools
import socket
import struct

import modes
import rig
import rtnl
import wire
from datapath import set_header
from icmp import TOO_BIG, UNREACHABLE, Probe
from ksft import ksft_eq, ksft_gt, ksft_lt, ksft_not_in, ksft_true, ksft_variants
from modes import BARE, ETHERNET, EXTERNAL, KEYED
from rig import INNER_A, INNER_B, OVERHEAD, wait_for
from wire import CE, ECT0, NOT_ECT

EACH = list(itertools.product((KEYED, ETHERNET, EXTERNAL), (4, 6)))
# A sample has every mode, over one version or the other.
SOME = modes.variants(*(EACH if rig.STRESS else [(KEYED, 4), (ETHERNET, 6), (EXTERNAL, 4)]))
OTHERS = modes.variants(*(EACH if rig.STRESS else [(KEYED, 6), (ETHERNET, 4), (EXTERNAL, 6)]))
SO_ATTACH_FILTER = 26


def next_sent(capture, marker):
    """Return the next datagram that ends in `marker`. An Ethernet device sends others too."""
    while not (seen := capture.next())[1].payload.endswith(marker):
        pass
    return seen


@ksft_variants(OTHERS)
def test_carries(mode, outer):
    a, b = mode.tunnelled(outer)
    ksft_eq(rtnl.mtu_of(a.rtnl().get("t0")), 1500 - OVERHEAD[outer] - mode.overhead)
    rig.carries(a, b)
    sent = a.counters()
    rig.transfer(a, b, INNER_B[4])
    ksft_lt((a.counters() - sent)["tx_packets"], 200_000 // 1500, "no GSO")

    # Have segments cut and checksums computed and checked, as on a plain link.
    a.rtnl().set_offload("eth0", "tx", False)
    b.rtnl().set_offload("eth0", "rx", False)
    capture = rig.Capture(b, "t0")
    for inner in 4, 6:
        rig.transfer(a, b, INNER_B[inner], 50_000)
    ksft_gt(capture.longest(), 1500, "no GRO after decapsulation")
    ksft_eq(b.checksum_errors(), 0)


@ksft_variants(SOME)
def test_wire(mode, outer):
    a, b, peer = mode.one_sided(outer)
    capture = rig.Capture(b)
    for inner in 4, 6:
        sender = a.udp_to(INNER_B[inner])
        set_header(sender, ECT0)
        sender.send(b"payload")
        packet, udp = next_sent(capture, b"payload")
        ksft_eq(udp.payload, mode.wrap(udp.payload[mode.overhead :], INNER_A, INNER_B))
        ksft_eq(wire.parse_ip(udp.payload[mode.overhead :]).dst, INNER_B[inner])
        ksft_eq((packet.dsfield, packet.ttl, bool(udp.checksum)), (ECT0, 64, True))

    # The packet that cannot be marked is dropped, and the other is marked.
    set_header(peer, CE)
    arrivals = rig.Capture(a, "t0")
    for drops, inner in enumerate((4, 6), 1):
        for ecn in NOT_ECT, ECT0:
            peer.send(mode.wrap(wire.udp_packet(INNER_B[inner], INNER_A[inner], 9, b"x", ecn)))
        ksft_eq(arrivals.next()[0].dsfield, CE)
        wait_for(lambda drops=drops: a.counters()["rx_frame"] == drops, "the drop")

    # A burst is merged before decapsulation.
    set_header(peer, NOT_ECT)
    b.run("ethtool -K eth0 tso off tx-udp-segmentation off")
    a.rtnl().set_offload("eth0", "gro", True)
    for inner in 4, 6:
        ends, before = (INNER_B[inner], INNER_A[inner]), a.counters()
        train = [mode.wrap(wire.tcp_packet(*ends, 500 * n, bytes(500))) for n in range(8)]
        rig.send_train(peer, train)
        wait_for(lambda was=before: (a.counters() - was)["rx_bytes"] > 4000, "the burst")
        ksft_eq((a.counters() - before)["rx_packets"], 1)


@ksft_variants(OTHERS)
def test_icmp(mode, outer):
    a, _, b = mode.routed(outer, ["link set eth1 mtu 1400"])
    rig.echo(a, b, INNER_B[4])
    mtu = 1400 - OVERHEAD[outer] - mode.overhead
    if mode is ETHERNET:
        # The router's error reaches only the route, so it is the next packet that is refused.
        a.udp_to(INNER_B[4]).send(bytes(mtu))
        wait_for(lambda: {"IcmpInDestUnreachs", "Icmp6InPktTooBigs"} & set(+a.snmp()), "the error")
    for inner in 4, 6:
        ksft_eq(Probe(a, inner).error_for(mtu + 1), (TOO_BIG[inner], mtu))
        rig.echo(a, b, INNER_B[inner], mtu - OVERHEAD[inner])
    ksft_eq(a.counters()["tx_errors"] > 0, True)

    if mode is not ETHERNET:
        b.ip("link del t0")
        for inner in 4, 6:
            ksft_eq(Probe(a, inner).error_for()[0], UNREACHABLE[inner])


@ksft_variants(SOME)
def test_changes_and_namespaces_under_traffic(mode, outer):
    a, b = mode.tunnelled(outer)

    def change():
        for words in "local any", "port 7000 ttl 5 noudpcsum dev eth0":
            for ns in a, b:
                ns.ip(f"link set t0 type udptun {words}")
            rig.echo(a, b, INNER_B[4])

    rig.transfer(a, b, INNER_B[4], 600_000, midway=change)
    ksft_true(a.port_is_free())

    inside = rig.Namespace()
    a.ip(f"link set t0 netns {inside.path}")
    inside.ip(*mode.end_a(outer)[1:])
    rig.echo(inside, b, INNER_B[6])
    senders = inside.udp_to(INNER_B[4]), b.udp_to(INNER_A[4])
    with rig.repeating(*(lambda sender=sender: sender.send(bytes(100)) for sender in senders)):
        a.delete()
        wait_for(lambda: "t0" not in inside.devices(), "the tunnel to go")


def giants(ns, dev):
    """Return a packet socket that sees only what is longer than IP's length field can say."""
    load_length, jump_if_above, accept = 0x80, 0x25, 0x06
    lines = (load_length, 0, 0, 0), (jump_if_above, 0, 1, 70_000), (accept, 0, 0, 1)
    code = b"".join(struct.pack("HBBI", *line) for line in [*lines, (accept, 0, 0, 0)])
    program = ctypes.create_string_buffer(code)
    sock = ns.socket(socket.AF_PACKET)
    sock.setsockopt(
        socket.SOL_SOCKET, SO_ATTACH_FILTER, struct.pack("HP", 4, ctypes.addressof(program))
    )
    sock.bind((dev, wire.ETH_P_ALL))
    return sock


@ksft_variants(modes.variants((BARE, 4), (KEYED, 6), (ETHERNET, 4), (EXTERNAL, 6)))
def test_big_tcp(mode, outer):
    a, b = mode.tunnelled(outer)
    # Otherwise the size of a packet would depend on the speed of the machine.
    buffers = dict.fromkeys(["ipv4/tcp_wmem", "ipv4/tcp_rmem"], "4096 4000000 4000000")
    for ns in a, b:
        ns.sysctl(buffers | {"ipv4/tcp_min_tso_segs": 128, "ipv4/tcp_congestion_control": "reno"})
    limits = "gso_max_size 185000 gso_ipv4_max_size 185000"
    a.ip(f"link set t0 {limits}", f"link set eth0 {limits}")
    for inner in 4, 6:
        with giants(b, "t0") as arrived:
            rig.transfer(a, b, INNER_B[inner], 1_500_000)
            ksft_true(rig.readable(arrived), f"no giant of IPv{inner} came through")

    a.ip("link set eth0 gso_max_size 65536 gso_ipv4_max_size 65536")
    sent, arrived = giants(a, "t0"), giants(b, "eth0")
    rig.transfer(a, b, INNER_B[outer], 1_000_000)
    ksft_eq((rig.readable(sent), rig.readable(arrived)), (True, False), "cut up beneath")
    ksft_eq(a.counters()["tx_errors"] + b.counters()["rx_errors"], 0)


@ksft_variants(modes.variants((BARE, 6), (ETHERNET, 6)))
def test_flow_label(mode, outer):
    a, b, _ = mode.one_sided(outer)
    capture = rig.Capture(b)

    def labels(sender):
        sender.send(b"payload")
        packet, udp = next_sent(capture, b"payload")
        return packet.label, wire.parse_ip(udp.payload[mode.overhead :]).label

    flows = [a.udp_to(INNER_B[inner]) for inner in (4, 6) * 4]
    by_flow = [labels(flow)[0] for flow in flows]
    ksft_eq([labels(flow)[0] for flow in flows], by_flow)
    ksft_gt(len(set(by_flow)), 5)

    for label in 0, 0xFFFFF:
        a.ip(f"link set t0 type udptun flowlabel {label:x}")
        ksft_eq({labels(flow)[0] for flow in flows}, {label})
    a.ip("link set t0 type udptun flowlabel inherit")
    outers, inners = zip(*map(labels, flows))
    ksft_eq(outers, inners)
    ksft_not_in(set(inners), [{0}])


if __name__ == "__main__":
    rig.main(globals())
