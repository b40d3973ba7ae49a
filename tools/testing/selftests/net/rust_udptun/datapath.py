#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# slow guests: sites
"""What goes on the wire, what is accepted from it, and the offloads."""

# pylint: disable=missing-function-docstring

import itertools
import socket
import struct

import rig
import wire
from ksft import KsftNamedVariant, ksft_eq, ksft_ge, ksft_gt, ksft_lt, ksft_true, ksft_variants
from rig import FAR_B, INNER_A, INNER_B, OUTER, OUTER_A, OUTER_B, PORT, one_sided, wait_for
from wire import CE, ECT0, ECT1, NOT_ECT

SO_RCVMARK, SO_RCVPRIORITY = 75, 82
SOL_PACKET, PACKET_AUXDATA, TP_STATUS_CSUM_VALID = 263, 8, 0x80

NEW_SOURCE_PORT = f"""
    table inet nat {{
        chain out {{
            type nat hook postrouting priority srcnat
            udp sport {PORT + 1} masquerade to :40000
        }}
    }}"""

MARK_OUTER = """
    table inet filter {
        chain in {
            type filter hook input priority filter
            iifname eth0 meta mark set 5 meta priority set 0:3
        }
    }"""

# RFC 6040, figure 4: what a packet leaves with, by inner and then outer field. None is a drop.
DECAPSULATED = {
    NOT_ECT: {NOT_ECT: NOT_ECT, ECT0: NOT_ECT, ECT1: NOT_ECT, CE: None},
    ECT0: {NOT_ECT: ECT0, ECT0: ECT0, ECT1: ECT1, CE: CE},
    ECT1: {NOT_ECT: ECT1, ECT0: ECT1, ECT1: ECT1, CE: CE},
    CE: {NOT_ECT: CE, ECT0: CE, ECT1: CE, CE: CE},
}
# The pairs of inner and outer field that the figure marks as currently unused.
UNUSED = (NOT_ECT, ECT0), (NOT_ECT, ECT1), (NOT_ECT, CE), (ECT1, ECT0), (CE, ECT1)


def set_header(sock, dsfield, ttl=64):
    if sock.family == socket.AF_INET:
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, dsfield)
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, ttl)
    else:
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_TCLASS, dsfield)
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS, ttl)


@ksft_variants(OUTER)
def test_outer_headers(outer):
    a, b, _ = one_sided(outer)
    a.sysctl({"ipv4/ip_default_ttl": 70, "ipv6/conf/eth0/hop_limit": 70})
    capture = rig.Capture(b)
    senders = [a.udp_to(INNER_B[inner]) for inner in (4, 6)]

    for words, ttl, dscp, ecn_mask, checksum in (
        ("ttl auto", 70, 0, 3, True),
        ("ttl 9 tos 0x28 noecn noudpcsum udp6zerocsumtx", 9, 0x28, 0, False),
        ("ttl inherit tos inherit udpcsum noudp6zerocsumtx", 33, 0xB8, 0, True),
        ("ecn", 33, 0xB8, 3, True),
    ):
        a.ip(f"link set t0 type udptun {words}")
        for sender, ecn in itertools.product(senders, DECAPSULATED):
            set_header(sender, 0xB8 | ecn, 33)
            sender.send(b"payload")
            packet, udp = capture.next()
            ksft_eq((packet.src, udp.sport, udp.dport), (OUTER_A[outer], PORT, PORT), words)
            ksft_eq((packet.ttl, packet.dsfield), (ttl, dscp | ecn & ecn_mask), words)
            ksft_eq(bool(udp.checksum), checksum, words)
            inner = wire.parse_ip(udp.payload)
            ksft_eq((inner.ttl, inner.dsfield, inner.payload[8:]), (33, 0xB8 | ecn, b"payload"))

    sizes = 20 + 8 + 7, 40 + 8 + 7
    ksft_eq((a.counters()["tx_packets"], a.counters()["tx_bytes"]), (32, 16 * sum(sizes)))


def test_df():
    a, b, _ = one_sided(4)
    capture = rig.Capture(b)
    with_df, without_df, ipv6 = (a.udp_to(INNER_B[inner]) for inner in (4, 4, 6))
    without_df.setsockopt(socket.IPPROTO_IP, rig.IP_MTU_DISCOVER, rig.PMTUDISC_DONT)
    for word, expected in ("inherit", [1, 0, 1]), ("set", [1, 1, 1]), ("unset", [0, 0, 0]):
        a.ip(f"link set t0 type udptun df {word}")
        for sender, df in zip((with_df, without_df, ipv6), expected):
            sender.send(b"x")
            ksft_eq(capture.next()[0].df, df, word)


def test_ports():
    a, b, _ = one_sided(4, "dstport 7000 srcport 5000 5999")
    b.udp(OUTER_B[4], 7000)
    capture = rig.Capture(b)

    def source_port(sender):
        sender.send(b"x")
        _, udp = capture.next()
        ksft_eq(udp.dport, 7000)
        return udp.sport

    flows = [a.udp_to(INNER_B[4]) for _ in range(10)]
    ports = [source_port(flow) for flow in flows]
    ksft_eq([source_port(flow) for flow in flows], ports)
    ksft_true(all(5000 <= port <= 5999 for port in ports), ports)
    ksft_gt(len(set(ports)), 1)

    a.ip("link set t0 type udptun srcport 5000 5000")
    ksft_eq({source_port(flow) for flow in flows}, {5000})


def test_unused_ecn_is_logged():
    rig.stay_on_one_cpu()
    a, _, peer = one_sided(4)
    inbox, log = a.udp(INNER_A[4], 9), rig.KernelLog()

    def send(*pairs):
        # The last one comes out when the rest have been dealt with.
        for n, (inner_ecn, outer_ecn) in enumerate([*pairs, (NOT_ECT, NOT_ECT)]):
            set_header(peer, outer_ecn)
            peer.send(wire.udp_packet(INNER_B[4], INNER_A[4], 9, bytes([n]), inner_ecn))
        while inbox.recv(1)[0] != len(pairs):
            pass

    for pair in UNUSED:
        log.wait_for("ECN", lambda pair=pair: send(pair))
    send(*(pair for pair in itertools.product(range(4), repeat=2) if pair not in UNUSED))
    ksft_eq(log.count("ECN"), 0)
    send(*UNUSED * 8)
    ksft_lt(log.count("ECN"), 30, "no rate limit")


@ksft_variants([KsftNamedVariant("over_ipv4", 4, "noecn"), KsftNamedVariant("over_ipv6", 6, "ecn")])
def test_ecn_decapsulation(outer, mode):
    """It is the same in both modes."""
    a, _, peer = one_sided(outer, mode)
    capture = rig.Capture(a, "t0")
    drops = 0
    for inner, (inner_ecn, row) in itertools.product((4, 6), DECAPSULATED.items()):
        inbox = a.udp(INNER_A[inner])
        port = inbox.getsockname()[1]
        for outer_ecn, expected in row.items():
            set_header(peer, outer_ecn)
            peer.send(wire.udp_packet(INNER_B[inner], INNER_A[inner], port, b"x", 0x28 | inner_ecn))
            if expected is None:
                drops += 1
                wait_for(lambda drops=drops: a.counters()["rx_frame"] == drops, "the drop")
            else:
                ksft_eq(capture.next()[0].dsfield, 0x28 | expected, (inner, inner_ecn, outer_ecn))
                # The header's checksum is still right.
                ksft_eq(inbox.recv(10), b"x")


def bad_payloads():
    """Return datagrams that hold no whole IP packet."""
    bad = [bytes([first]) + bytes(size) for first in (0x45, 0x60, 0x00) for size in range(40)]
    for inner in 4, 6:
        whole = wire.udp_packet(INNER_B[inner], INNER_A[inner], 9, bytes(20))
        bad += [whole[:size] for size in range(1, len(whole))]
    whole = wire.udp_packet(INNER_B[4], INNER_A[4], 9, bytes(20))
    return bad + [bytes([first]) + whole[1:] for first in (0x44, 0x4F, 0x55, 0xF5)]


@ksft_variants([KsftNamedVariant("linear", False), KsftNamedVariant("in_fragments", True)])
def test_bad_datagrams(in_fragments):
    a, _, peer = one_sided(4)

    def send(payload):
        # What is appended to a datagram goes into page fragments, and veth leaves it there.
        if in_fragments:
            peer.send(b"", socket.MSG_MORE)
        peer.send(payload)

    def lost():
        counters = a.counters()
        return counters["rx_errors"] + counters["rx_dropped"]

    def deliver_good_ones():
        for inner in 4, 6:
            with a.udp(INNER_A[inner], 9) as inbox:
                send(wire.udp_packet(INNER_B[inner], INNER_A[inner], 9, b"good"))
                ksft_eq(inbox.recv(10), b"good")

    deliver_good_ones()
    bad = bad_payloads()
    for payload in [b"", *bad]:
        send(payload)
    deliver_good_ones()
    wait_for(lambda: lost() >= len(bad), "the drops")
    # The empty one is a keepalive.
    ksft_eq((lost(), a.counters()["rx_packets"]), (len(bad), 5))


def test_drop_reasons():
    reasons = rig.DropReasons()
    a, b, peer = one_sided(4)
    b.ip("addr add 192.0.2.3/24 dev eth0")
    good = wire.udp_packet(INNER_B[4], INNER_A[4], 9, b"x")

    for payload in good[:10], good[:-1], bytes(40), b"\x44" + good[1:]:
        peer.send(payload)
    set_header(peer, CE)
    peer.send(good)
    b.udp("192.0.2.3").sendto(good, (OUTER_A[4], PORT))
    a.ip("link set eth0 mtu 1400")
    a.udp_to(INNER_B[4]).send(bytes(1400))
    a.ip(f"route add {OUTER_B[4]} dev t0")
    a.udp_to(INNER_B[4]).send(b"x")
    a.ip(f"route replace unreachable {OUTER_B[4]}")
    a.udp_to(INNER_B[4]).send(b"x")

    expected = {"PKT_TOO_SMALL": 2, "UNHANDLED_PROTO": 1, "IP_INHDR": 1, "IP_TUNNEL_ECN": 1}
    expected |= {
        "IP_INVALID_SOURCE": 1,
        "PKT_TOO_BIG": 1,
        "RECURSION_LIMIT": 1,
        "IP_OUTNOROUTES": 1,
    }
    seen = reasons.seen()
    for reason, count in expected.items():
        ksft_ge(seen[reason], count, reason)


def test_packet_socket():
    """What is not IP is refused, whatever the sender calls it."""
    a, _, peer = one_sided(4)
    raw = a.socket(socket.AF_PACKET)
    good = wire.udp_packet(INNER_A[4], INNER_B[4], 9, b"x")
    for payload, protocol in (
        (bytes(40), 0x0800),
        (good[:10], 0x0800),
        (good, 0x86DD),
        (good, 0x0800),
    ):
        raw.sendto(payload, ("t0", protocol))
    ksft_eq(peer.recv(100), good)
    ksft_eq((a.counters()["tx_errors"], a.counters()["tx_packets"]), (3, 1))


def test_bad_inner_checksum():
    """That the outer checksum was right says nothing of the inner one."""
    a, b, peer = one_sided(4)
    b.run("ethtool -K eth0 tx off")
    a.udp(INNER_A[4], 9)
    capture = rig.Capture(a, "t0").sock
    capture.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
    peer.send(wire.udp_packet(INNER_B[4], INNER_A[4], 9, b"x")[:-1] + b"y")
    _, [(_, _, auxdata)], _, _ = capture.recvmsg(100, 100)
    ksft_eq(struct.unpack_from("I", auxdata)[0] & TP_STATUS_CSUM_VALID, 0)
    wait_for(lambda: a.snmp()["UdpInCsumErrors"], "the drop")


def test_zero_checksum_over_ipv6():
    a, _, peer = one_sided(6)
    inbox = a.udp(INNER_A[4], 9)
    peer.setsockopt(socket.SOL_UDP, rig.UDP_NO_CHECK6_TX, 1)
    peer.send(wire.udp_packet(INNER_B[4], INNER_A[4], 9, b"refused"))
    wait_for(lambda: a.snmp()["Udp6InCsumErrors"], "the drop")
    a.ip("link set t0 type udptun udp6zerocsumrx")
    peer.send(wire.udp_packet(INNER_B[4], INNER_A[4], 9, b"accepted"))
    ksft_eq(inbox.recv(10), b"accepted")


@ksft_variants(OUTER)
def test_checksums(outer):
    """Every mix of offloads. With none on eth0, the receiver checks what was computed."""
    a, b = rig.tunnelled(outer, "udp6zerocsumrx")
    b.run("ethtool -K eth0 rx off")

    def check():
        for inner in 4, 6:
            rig.echo(a, b, INNER_B[inner], 333)
            rig.transfer(a, b, INNER_B[inner], 20_000)

    for words in "noudpcsum udp6zerocsumtx", "udpcsum noudp6zerocsumtx":
        a.ip(f"link set t0 type udptun {words}")
        for change in "t0 tx off", "eth0 tx off", "t0 tx on", "eth0 tx on":
            a.run(f"ethtool -K {change}")
            check()

    a.run("ethtool -K eth0 tx off")
    # On a new port, so that no late packet from B starts the connection that is to be translated.
    a.run("nft -f -", NEW_SOURCE_PORT)
    b.ip("link set t0 type udptun remote any roaming from any")
    a.ip(f"link set t0 type udptun port {PORT + 1} dstport {PORT}")
    check()
    ksft_eq(b.settings()["peer_port"], 40000)

    ksft_eq(b.checksum_errors(), 0)


@ksft_variants(OUTER)
def test_gso(outer):
    """A long packet passes the tunnel whole, and is cut up only if the device beneath needs it."""
    a, b = rig.tunnelled(outer)
    for offload in "on", "off":
        a.run(f"ethtool -K eth0 tx-udp_tnl-csum-segmentation {offload}")
        for inner in 4, 6:
            rig.echo(a, b, INNER_B[inner])
            inbox = b.udp(INNER_B[inner])
            sender = a.udp_to(*inbox.getsockname()[:2])
            sender.setsockopt(socket.SOL_UDP, rig.UDP_SEGMENT, 1000)
            sent, arrived = a.counters(), b.counters()
            sender.send(b"".join(bytes([n]) * 1000 for n in range(10)))
            ksft_eq([inbox.recv(2000) for _ in range(10)], [bytes([n]) * 1000 for n in range(10)])
            ksft_eq((a.counters() - sent)["tx_packets"], 1)
            ksft_eq((b.counters() - arrived)["rx_packets"], 1 if offload == "on" else 10)

            sent = a.counters()
            rig.transfer(a, b, INNER_B[inner])
            ksft_lt((a.counters() - sent)["tx_packets"], 200_000 // 1500)


@ksft_variants(OUTER)
def test_gro(outer):
    a, b, peer = one_sided(outer)
    b.run("ethtool -K eth0 tso off tx-udp-segmentation off")
    a.run("ethtool -K eth0 gro on")
    capture = a.socket(socket.AF_PACKET)
    capture.bind(("t0", wire.ETH_P_ALL))

    def arrives_as(segments):
        """Send segments in one burst; return the TCP payloads that come out, and their count."""
        before = a.counters()
        rig.send_train(peer, segments)
        payloads = []
        while sum(map(len, payloads)) < sum(len(wire.parse_ip(s).payload) - 20 for s in segments):
            data, (_, _, direction, *_) = capture.recvfrom(70000)
            if direction == socket.PACKET_HOST:
                payloads.append(wire.parse_ip(data).payload[20:])
        return payloads, (a.counters() - before)["rx_packets"]

    def stream(inner, size=500):
        data = [bytes([n]) * size for n in range(8)]
        ends = INNER_B[inner], INNER_A[inner]
        return [wire.tcp_packet(*ends, size * n, part) for n, part in enumerate(data)], b"".join(
            data
        )

    # Find the neighbour first, or the burst waits for it and comes in pieces.
    peer.send(b"")
    wait_for(lambda: a.counters()["rx_packets"], "a keepalive")

    for inner in 4, 6:
        segments, data = stream(inner)
        ksft_eq(arrives_as(segments), ([data], 1), "merged before decapsulation")

    # Two flows of different versions share the outer flow, and stay apart.
    (v4, data4), (v6, data6) = stream(4, 520), stream(6, 500)
    payloads, _ = arrives_as([s for pair in zip(v4, v6) for s in pair])
    ksft_eq(sorted(payloads), sorted([data4, data6]))


def test_gro_after_decapsulation():
    a, b = rig.tunnelled()
    b.run("ethtool -K eth0 tx-udp_tnl-csum-segmentation off")
    capture = rig.Capture(a, "t0")
    rig.transfer(a, b, INNER_B[4], download=True)
    ksft_gt(capture.longest(), 1500)


def test_merged_from_one_tunnel_into_another():
    """The segments all have one IP ID, which GRO notes in a GSO type of its own."""
    a, b, peer = one_sided(4)
    a.sysctl(rig.FORWARDING)
    a.ip(
        f"link add t1 up type udptun port {PORT + 1} remote {OUTER_B[4]}",
        f"route add {FAR_B[4]} dev t1",
    )
    b.run("ethtool -K eth0 tso off tx-udp-segmentation off")
    a.rtnl().set_offload("eth0", "gro", True)
    a.rtnl().set_offload("eth0", "tx", False)
    rig.echo(b, a, OUTER_A[4])
    second_peer = b.udp(OUTER_B[4], PORT + 1)

    segments = [wire.tcp_packet(INNER_B[4], FAR_B[4], 500 * n, bytes([n]) * 500) for n in range(8)]
    rig.send_train(peer, segments)
    ksft_eq([second_peer.recv(2000)[20:] for _ in segments], [segment[20:] for segment in segments])
    ksft_eq(a.counters()["rx_packets"], 1, "they were not merged")


@ksft_variants(OUTER)
def test_chained_datagrams(outer):
    """GRO chains what a router forwards, and the core cannot cut a chain under an outer header."""
    a, b = rig.tunnelled(outer)
    host = rig.host_behind(a)
    b.ip(f"route add {FAR_B[4]} dev t0", f"route add {FAR_B[6]} dev t0")
    a.run("ethtool -K lan0 gro on rx-gro-list on")
    host.run("ethtool -K eth0 tso off tx-udp-segmentation off")
    a.rtnl().set_offload("eth0", "tx", False)
    b.rtnl().set_offload("eth0", "rx", False)

    datagrams = [bytes([n]) * 100 for n in range(20)]
    for inner in 4, 6:
        rig.echo(host, b, INNER_B[inner])
        inbox, capture = b.udp(INNER_B[inner], 9), rig.Capture(a, "lan0")
        rig.send_train(host.udp_to(INNER_B[inner]), datagrams)
        ksft_eq([inbox.recv(2000) for _ in datagrams], datagrams)
        ksft_gt(capture.longest(), 200, "nothing was chained")
        rig.transfer(host, b, INNER_B[inner], 50_000)
    ksft_eq(b.checksum_errors(), 0)


def check_fair_queue(ns, dev, sources, destinations, send):
    """Have `send` send 16 flows, of which none has a hash, into a fair queue that hardly drains."""
    ns.run(
        "tc -batch -",
        f"qdisc add dev {dev} root handle 1: tbf rate 1kbit burst 1600 limit 1000000\n"
        f"qdisc add dev {dev} parent 1:1 handle 2: fq_codel target 100s interval 200s\n",
    )
    for _, inner, port in itertools.product(range(3), (4, 6), range(7000, 7008)):
        send(wire.udp_packet(sources[inner], destinations[inner], port, bytes(1000)))

    def queues():
        return ns.run(f"tc class show dev {dev}").stdout.count("class fq_codel")

    # Some may collide, and one more queue is for the neighbours.
    wait_for(lambda: 12 <= queues() <= 17, "a queue for each flow")


@ksft_variants(OUTER)
def test_flows_stay_apart_beneath(outer):
    a, b = rig.tunnelled(outer)
    rig.echo(a, b, INNER_B[4])
    raw = a.socket(socket.AF_PACKET)

    def send(packet):
        raw.sendto(packet, ("t0", wire.ETHERTYPE[packet[0] >> 4]))

    check_fair_queue(a, "eth0", INNER_A, INNER_B, send)


@ksft_variants(OUTER)
def test_flows_come_apart_above(outer):
    """The peer's socket gives all of its datagrams one hash, as a NIC would, and veth keeps it."""
    a, _, peer = one_sided(outer)
    a.sysctl(rig.FORWARDING)
    a.ip("link add lan0 type dummy", *rig.addresses("lan0", rig.FAR_ROUTER))
    check_fair_queue(a, "lan0", INNER_B, FAR_B, peer.send)


@ksft_variants(OUTER)
def test_outer_state_stays_outside(outer):
    a, b, peer = one_sided(outer)
    a.run("nft -f -", MARK_OUTER)

    def mark_and_priority(inbox, send):
        for option in SO_RCVMARK, SO_RCVPRIORITY:
            inbox.setsockopt(socket.SOL_SOCKET, option, 1)
        send()
        values = {kind: struct.unpack("I", data)[0] for _, kind, data in inbox.recvmsg(1, 100)[1]}
        return values[socket.SO_MARK], values[socket.SO_PRIORITY]

    plain = b.udp_to(OUTER_A[outer])
    ksft_eq(mark_and_priority(a.udp(OUTER_A[outer], 9), lambda: plain.send(b"x")), (5, 3))
    packet = wire.udp_packet(INNER_B[4], INNER_A[4], 9, b"x")
    ksft_eq(mark_and_priority(a.udp(INNER_A[4], 9), lambda: peer.send(packet)), (0, 0))


if __name__ == "__main__":
    rig.main(globals())
