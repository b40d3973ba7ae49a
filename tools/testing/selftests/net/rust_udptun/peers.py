#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# slow guests: sites
"""Other implementations at the far end, and peers that move or are behind NAT."""

# pylint: disable=missing-function-docstring

import contextlib
import ipaddress
import socket
import time

import rig
import rtnl
import wire
from ksft import KsftNamedVariant, ksft_eq, ksft_in, ksft_lt, ksft_not_in, ksft_true, ksft_variants
from rig import FAR_B, INNER_A, INNER_B, OUTER, OUTER_A, OUTER_B, PORT, ends, tunnel, wait_for

# Two addresses of B that a peer may roam to, as one prefix, and a third that is just outside it.
ALLOWED = {4: "192.0.2.2/31", 6: "2001:db8::2/127"}
SECOND = {4: "192.0.2.3", 6: "2001:db8::3"}
STRANGER = {4: "192.0.2.4", 6: "2001:db8::4"}
PACKET = wire.udp_packet(INNER_B[4], INNER_A[4], 9, b"hello")


def facing(outer, in_b=()):
    """Make namespaces of which only A has our tunnel."""
    return rig.cabled(tunnel(ends(OUTER_A[outer], OUTER_B[outer]), INNER_A), in_b)


@ksft_variants(OUTER)
def test_udptun(outer):
    rig.carries(*rig.tunnelled(outer))


def test_link_local():
    a, b = rig.cabled(
        tunnel("local fe80::1 remote fe80::2 dev eth0", INNER_A),
        tunnel("remote fe80::1 dev eth0", INNER_B),
    )
    rig.carries(a, b, [4])
    b.ip("link set t0 type udptun remote any nodev roaming from fe80::/64")
    rig.echo(a, b, INNER_B[6])


@ksft_variants(OUTER)
def test_bareudp(outer):
    create = f"link add t0 mtu 1400 type bareudp dstport {PORT} ethertype ipv4 multiproto"
    a, b = facing(outer, [create, *rig.addresses("t0", INNER_B)])
    b.run(
        "tc -batch -",
        "qdisc add dev t0 clsact\n"
        "filter add dev t0 egress matchall action tunnel_key set id 0 ttl 64 "
        f"src_ip {OUTER_B[outer]} dst_ip {OUTER_A[outer]}\n",
    )
    rig.carries(a, b)


@ksft_variants(
    [
        KsftNamedVariant("ipip", 4, 4, "ipip"),
        KsftNamedVariant("sit", 6, 4, "sit"),
        KsftNamedVariant("ipip6", 4, 6, "ip6tnl mode ipip6 encaplimit none"),
        KsftNamedVariant("ip6ip6", 6, 6, "ip6tnl mode ip6ip6 encaplimit none"),
    ]
)
def test_fou(inner, outer, kind):
    rig.Namespace().run("modprobe -a fou fou6")
    protocol = socket.IPPROTO_IPIP if inner == 4 else socket.IPPROTO_IPV6
    far_end = (
        f"fou add port {PORT} ipproto {protocol} {'-6' if outer == 6 else ''}",
        f"link add t0 type {kind} {ends(OUTER_B[outer], OUTER_A[outer])} ttl 64 "
        f"encap fou encap-sport auto encap-dport {PORT} {'encap-csum' if outer == 6 else ''}",
        *rig.addresses("t0", INNER_B),
    )
    rig.carries(*facing(outer, far_end), [inner])


@ksft_variants(OUTER)
def test_socat(outer):
    a, b = facing(outer)
    b.run("modprobe tun")
    # veth would hand socat inner packets whose checksums nothing has yet computed.
    a.run("ethtool -K eth0 tx off")
    host = "{}" if outer == 4 else "[{}]"
    b.start(
        f"socat TUN,tun-name=t0,iff-no-pi UDP{outer}-DATAGRAM:{host.format(OUTER_A[outer])}:{PORT},"
        f"bind={host.format(OUTER_B[outer])}:{PORT}"
    )
    wait_for(lambda: len(b.proc("udp") + b.proc("udp6")) > 2, "socat's socket")
    b.ip("link set t0 mtu 1400", *rig.addresses("t0", INNER_B))
    rig.carries(a, b)


def peer_of(ns, dev="t0"):
    """Return the peer's address and port, or None."""
    with contextlib.closing(ns.rtnl()) as requests:
        link = requests.get(dev)
    data, port = rtnl.info_data(link), rtnl.state_of(link)["peer_port"]
    packed = data.get(rtnl.NUMBERS["peer"]) or data.get(rtnl.NUMBERS["peer6"])
    return packed and (str(ipaddress.ip_address(packed)), port)


def test_strangers_are_dropped():
    """Any port of the remote is accepted, and nothing moves the peer."""
    a, b = facing(4, ["addr add 192.0.2.3/24 dev eth0"])
    inbox = a.udp(INNER_A[4], 9)
    for source, text in ("192.0.2.3", b"stranger"), (OUTER_B[4], b"peer"):
        b.udp(source).sendto(wire.udp_packet(INNER_B[4], INNER_A[4], 9, text), (OUTER_A[4], PORT))
    ksft_eq(inbox.recv(100), b"peer")
    ksft_eq(a.counters()["rx_dropped"], 1)
    ksft_eq(peer_of(a), (OUTER_B[4], PORT))


def test_roaming():
    """A server with no address follows valid packets only, from one family to the other."""
    a, b = rig.cabled([*tunnel("roaming from any", INNER_A), "addr add 192.0.2.3/24 dev eth0"])
    inbox = a.udp(INNER_A[4], 9)

    ksft_not_in("peer", a.settings())
    inbox.sendto(b"nowhere to go", (INNER_B[4], 9))
    ksft_eq(a.counters()["tx_carrier"], 1)

    # A connected socket takes a reply only from the address that it sent to.
    for server in OUTER_A[4], OUTER_A[6], "192.0.2.3":
        client = b.udp_to(server, PORT)
        client.send(PACKET)
        inbox.sendto(*inbox.recvfrom(100))
        ksft_eq(client.recv(100)[-5:], b"hello")
    learned = client.getsockname()
    ksft_eq(peer_of(a), learned)

    other = b.udp_to(OUTER_A[4], PORT)
    other.send(PACKET[:-1])
    other.send(bytes(40))
    wait_for(lambda: a.counters()["rx_errors"] + a.counters()["rx_dropped"] == 2, "the drops")
    a.ip("link set t0 type udptun ttl 5")
    ksft_eq(peer_of(a), learned)

    # The address that the client knew goes, so the route chooses.
    a.ip("addr del 192.0.2.3/24 dev eth0")
    capture = rig.Capture(b)
    inbox.sendto(b"moved", (INNER_B[4], 9))
    ksft_eq(capture.next()[0].src, OUTER_A[4])

    a.ip("link set t0 type udptun noroaming")
    other.send(PACKET)
    inbox.recv(100)
    ksft_eq(peer_of(a), learned)


class Server:
    """A roaming tunnel in A, and in B a socket on each of three addresses."""

    def __init__(self, outer, words):
        self.address = OUTER_A[outer], PORT
        more = (f"addr add {addrs[outer]} dev eth0 nodad" for addrs in (SECOND, STRANGER))
        self.a, self.b = rig.cabled(tunnel(f"roaming {words}", INNER_A), more)
        self.clients = [self.b.udp(addrs[outer]) for addrs in (OUTER_B, SECOND, STRANGER)]
        self.inbox = self.a.udp(INNER_A[4], 9)

    def set(self, words):
        self.a.ip(f"link set t0 type udptun {words}")

    def accepts(self, client, payload=PACKET, to=None):
        before = self.a.counters()
        client.sendto(payload, to or self.address)
        wait_for(lambda: {"rx_packets", "rx_dropped"} & set(self.a.counters() - before), "its fate")
        return bool((self.a.counters() - before)["rx_packets"])

    def check_peer(self, client):
        ksft_eq(peer_of(self.a), client.getsockname()[:2])
        self.inbox.sendto(b"reply", (INNER_B[4], 9))
        ksft_eq(client.recv(100)[-5:], b"reply")


@ksft_variants(OUTER)
def test_only_from_may_roam(outer):
    server = Server(outer, f"from {ALLOWED[outer]}")
    first, second, stranger = server.clients
    for client in first, second:
        ksft_true(server.accepts(client))
        for payload in b"", PACKET:
            ksft_true(not server.accepts(stranger, payload))
        server.check_peer(client)

    server.set(f"from {SECOND[outer]}")
    ksft_true(not server.accepts(first))
    server.check_peer(second)
    server.set(f"from {OUTER_B[outer]}")
    ksft_eq(peer_of(server.a), None, "a peer outside the new prefix is forgotten")

    # The configured remote is always welcome, and is what is left when a peer is forgotten.
    server.set(f"remote {STRANGER[outer]}")
    for client in first, stranger, first:
        ksft_true(server.accepts(client, b""))
        server.check_peer(client)
    server.set(f"from {SECOND[outer]}")
    ksft_eq(peer_of(server.a), (STRANGER[outer], PORT))


@ksft_variants(OUTER)
def test_from_admits_one_family(outer):
    server = Server(outer, f"from {'0.0.0.0/0' if outer == 4 else '::/0'}")
    ksft_true(server.accepts(server.clients[0]))
    server.b.udp_to(OUTER_A[10 - outer], PORT).send(PACKET)

    def refused():
        outside = server.a.snmp()
        return server.a.counters()["rx_dropped"] + outside["UdpNoPorts"] + outside["Udp6NoPorts"]

    wait_for(refused, "the drop")
    server.check_peer(server.clients[0])


@ksft_variants(OUTER)
def test_broadcast_moves_no_peer(outer):
    server = Server(outer, f"from any remote {OUTER_B[outer]}")
    first, second, _ = server.clients
    ksft_true(server.accepts(first))
    second.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    second.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
    for group in {4: ["192.0.2.255", "255.255.255.255", "224.0.0.1"], 6: ["ff02::1"]}[outer]:
        ksft_true(not server.accepts(second, to=(group, PORT)), group)
        ksft_eq(peer_of(server.a), first.getsockname()[:2], group)


def test_unchecked_ipv6_moves_no_peer():
    """Nothing has checked the addresses of such a datagram."""
    server = Server(6, "from any udp6zerocsumrx")
    first, second, _ = server.clients
    ksft_true(server.accepts(first, b""))
    second.setsockopt(socket.SOL_UDP, rig.UDP_NO_CHECK6_TX, 1)
    ksft_true(server.accepts(second))
    ksft_eq(server.inbox.recv(100), b"hello")
    server.check_peer(first)


def test_roaming_drop_reasons():
    reasons = rig.DropReasons()
    server = Server(4, f"from {ALLOWED[4]}")
    first, _, stranger = server.clients
    first.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    server.accepts(stranger)
    server.accepts(first, to=("192.0.2.255", PORT))
    expected = {"IP_INVALID_SOURCE", "IP_INVALID_DEST"}
    wait_for(lambda: expected <= set(reasons.seen()), "the reasons")


def test_moves_are_logged():
    """So two sites that fight over one tunnel do not do so in silence."""
    server = Server(4, "from any")
    first, second, _ = server.clients
    log = rig.KernelLog()

    def fight(rounds=1):
        for client in [first, second] * rounds:
            server.accepts(client, b"")

    log.wait_for(SECOND[4], fight)
    fight(20)
    ksft_lt(log.count("192.0.2."), 30, "no rate limit")


def test_down_device_does_not_roam():
    a, b = rig.cabled([f"link add t0 type udptun port {PORT} roaming from any"])
    b.udp_to(OUTER_A[4], PORT).send(b"")
    wait_for(lambda: a.snmp()["UdpInDatagrams"], "the datagram")
    ksft_not_in("peer", a.settings())


@ksft_variants(OUTER)
def test_keepalive(outer):
    a, b = facing(outer)
    far_end = b.udp(OUTER_B[outer], PORT)
    a.ip("link set t0 type udptun keepalive 1 srcport 100 200")
    for _ in range(2):
        data, (_, port, *_) = far_end.recvfrom(100)
        ksft_eq((data, port), (b"", PORT))

    a.ip("link set t0 type udptun keepalive 0")
    counters = a.counters()
    ksft_eq(counters["tx_dropped"] + counters["tx_errors"], 0)
    time.sleep(1.3)
    ksft_eq(a.counters()["tx_packets"], counters["tx_packets"])


def behind_nat():
    """Make a client A behind a NAT, and a server B that has to be told where it is."""
    a, router, b = rig.routed(in_b=tunnel("roaming from 203.0.113.0/24", INNER_B))
    rig.masquerade(router, 40000)
    # Have the checksums computed after the translation, and checked, as on a real link.
    router.run("ethtool -K eth1 tx off")
    b.run("ethtool -K eth0 rx off")
    a.ip(*tunnel(f"remote {FAR_B[4]} keepalive 1", INNER_A))
    wait_for(lambda: b.counters()["rx_packets"], "the first keepalive")
    ksft_eq(peer_of(b), (rig.FAR_ROUTER[4], 40000))
    return a, router, b


@ksft_variants([KsftNamedVariant("upload", False), KsftNamedVariant("download", True)])
def test_nat_mapping_changes(download):
    a, router, b = behind_nat()

    def change_mapping():
        rig.masquerade(router, 40001)
        # Masquerading forgets the mappings of an address that goes.
        router.ip(f"addr del {rig.FAR_ROUTER[4]}/24 dev eth1", "addr add 203.0.113.9/24 dev eth1")

    rig.transfer(a, b, INNER_B[4], 600_000, midway=change_mapping, download=download)
    ksft_eq(peer_of(b), ("203.0.113.9", 40001))
    ksft_eq(b.snmp()["UdpInCsumErrors"], 0)


def test_keepalive_holds_nat_open():
    a, router, b = behind_nat()
    timeouts = ("netfilter/nf_conntrack_udp_timeout", "netfilter/nf_conntrack_udp_timeout_stream")
    router.sysctl(dict.fromkeys(timeouts, 3))
    inbox = a.udp(INNER_A[4], 9)
    server = b.udp_to(INNER_A[4])

    # The first of these gives the mapping the new timeout, and the rest outlast that.
    seen = b.counters()["rx_packets"]
    wait_for(lambda: b.counters()["rx_packets"] >= seen + 5, "keepalives")
    server.send(b"still open")
    ksft_eq(inbox.recv(100), b"still open")

    a.ip("link set t0 type udptun keepalive 0")
    time.sleep(3.5)
    server.send(b"closed")
    wait_for(lambda: router.snmp()["UdpNoPorts"], "the NAT to refuse")
    ksft_true(not rig.readable(inbox))


def test_tcpdump_decodes():
    a, b = rig.tunnelled()
    tcpdump = a.start("tcpdump -i t0 -n -c 4 -Z root --immediate-mode udp")
    while (line := tcpdump.stderr.readline()) and "listening" not in line:
        pass
    for version in 4, 6:
        rig.echo(a, b, INNER_B[version])
    output = tcpdump.communicate(timeout=rig.PATIENCE)[0]
    for prefix in f"IP {INNER_A[4]}.", f"IP {INNER_B[4]}.", f"IP6 {INNER_A[6]}.":
        ksft_in(prefix, output)


if __name__ == "__main__":
    rig.main(globals())
