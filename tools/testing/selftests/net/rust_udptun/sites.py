#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A hub and its sites behind NAT, with no other setting than those that they need."""

# pylint: disable=missing-function-docstring

import contextlib
import socket

import rig
import wire
from ksft import ksft_eq, ksft_in, ksft_ne, ksft_true
from rig import FAR_B, FAR_ROUTER, INNER_A, INNER_B, OUTER_A, OUTER_B, PORT, tunnel, wait_for

PACKET = wire.udp_packet(INNER_B[4], INNER_A[4], 9, b"hello")


def peer_of(ns, dev="t0"):
    settings = ns.settings(dev)
    return settings.get("peer"), settings.get("peer_port")


def hub_and_socket(words="roaming", more=()):
    """Make a hub in A, and return a plain socket in B that stands for a site."""
    rig.stay_on_one_cpu()
    hub, b = rig.cabled([*tunnel(f"key 7 {words}", INNER_A), *more])
    site = b.udp(OUTER_B[4])
    site.connect((OUTER_A[4], PORT))
    return hub, b, site


def test_sites_share_a_port():
    """Both have one address, as behind one NAT, and each is answered where it sent to."""
    second = f"link add t1 up type udptun port {PORT} key {2**32 - 1} roaming"
    hub, b, first = hub_and_socket(more=[second, "addr add 192.0.2.9/24 dev eth0"])
    other = b.udp(OUTER_B[4])
    other.connect(("192.0.2.9", PORT))
    sites = {"t0": (first, 7), "t1": (other, 2**32 - 1)}

    def check(dev):
        site, key = sites[dev]
        site.send(wire.gre(key))
        wait_for(lambda: peer_of(hub, dev) == site.getsockname(), "the peer")
        hub.socket(socket.AF_PACKET).sendto(PACKET, (dev, wire.ETHERTYPE[4]))
        ksft_eq(site.recv(100), wire.gre(key, PACKET))

    check("t0")
    check("t1")
    hub.ip("link del t0")
    check("t1")
    hub.ip("link del t1")
    ksft_true(hub.port_is_free())


def test_strays_do_not_move_the_peer():
    hub, b, site = hub_and_socket()
    inbox, stranger, good = hub.udp(INNER_A[4], 9), b.udp(OUTER_B[4]), wire.gre(7, PACKET)
    site.send(good)
    ksft_eq(inbox.recv(10), b"hello")
    for_no_tunnel = wire.gre(8, PACKET), PACKET, b"", good[:7], b"\x20\x01" + good[2:]
    for payload in *for_no_tunnel, wire.gre(7, PACKET, protocol=0x0806):
        stranger.sendto(payload, (OUTER_A[4], PORT))

    def socket_drops():
        return sum(int(row.split()[-1]) for name in ("udp", "udp6") for row in hub.proc(name)[1:])

    wait_for(lambda: socket_drops() == len(for_no_tunnel), "the socket's drops")
    wait_for(lambda: hub.counters()["rx_dropped"], "the tunnel's drop")
    ksft_eq((peer_of(hub), hub.counters()["rx_packets"]), (site.getsockname(), 1))


def test_only_the_remote_is_heard():
    hub, b, site = hub_and_socket(f"remote {OUTER_B[4]}")
    b.ip("addr add 192.0.2.3/24 dev eth0")
    inbox = hub.udp(INNER_A[4], 9)
    forged = wire.udp_packet(INNER_B[4], INNER_A[4], 9, b"stranger")
    b.udp("192.0.2.3").sendto(wire.gre(7, forged), (OUTER_A[4], PORT))
    site.send(wire.gre(7, PACKET))
    ksft_eq(inbox.recv(10), b"hello")
    ksft_eq((peer_of(hub), hub.counters()["rx_dropped"]), ((OUTER_B[4], PORT), 1))


def test_congestion_is_carried_inwards():
    hub, _, site = hub_and_socket()
    capture = rig.Capture(hub, "t0")
    site.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, wire.CE)
    for ecn in wire.NOT_ECT, wire.ECT0:
        site.send(wire.gre(7, wire.udp_packet(INNER_B[4], INNER_A[4], 9, bytes([ecn]), ecn)))
    packet, udp = capture.next()
    ksft_eq((udp.payload, packet.dsfield), (bytes([wire.ECT0]), wire.CE))


def test_loop_is_refused():
    reasons = rig.DropReasons()
    hub, _ = rig.cabled(tunnel(f"key 7 remote {INNER_B[4]}", INNER_A))
    with contextlib.suppress(OSError):
        hub.udp_to(INNER_B[4]).send(b"")
    ksft_in("RECURSION_LIMIT", reasons.seen())
    ksft_eq(hub.counters()["tx_packets"], 0)


def test_bad_settings_are_named():
    hub, _, _ = hub_and_socket()
    hub.udp("0.0.0.0", PORT + 1)
    cases = {
        f"port {PORT} key 7 roaming": "key",
        f"port {PORT + 1} key 8 roaming": "port",
        "key 8 roaming": "port",
        f"port {PORT} key 8": "remote",
        f"port {PORT} key 8 remote 233.252.0.1": "remote",
    }
    errors = hub.ip_errors(*(f"link add t1 type udptun {words}" for words in cases))
    for (words, culprit), error in zip(cases.items(), errors):
        ksft_in(f"Error: {culprit} ", error or "", words)
    ksft_eq([dev for dev in hub.devices() if dev in ("t0", "t1")], ["t0"])


def behind_nat(*commands):
    site, router, hub = rig.routed(commands, in_b=tunnel("key 1001 roaming", INNER_B))
    rig.masquerade(router, 40000)
    # As on real links, the NAT gets no checksum that is still to be computed.
    for ns in site, hub:
        ns.rtnl().set_offload("eth0", "tx", False)
    site.ip(*rig.addresses("t0", INNER_A))
    return site, router, hub


def move(router):
    rig.masquerade(router, 40001)
    router.ip(f"addr del {FAR_ROUTER[4]}/24 dev eth1", "addr add 203.0.113.9/24 dev eth1")


def test_keepalives_find_the_hub():
    """The site sends nothing else, so only they can show the hub its new place."""
    words = f"remote {FAR_B[4]} dstport {PORT} key 1001 keepalive 1"
    site, router, hub = behind_nat(f"link add t0 type udptun {words}")
    ksft_ne(site.settings()["port"], 0)
    wait_for(lambda: peer_of(hub) == (FAR_ROUTER[4], 40000), "the first keepalive")
    move(router)
    wait_for(lambda: peer_of(hub) == ("203.0.113.9", 40001), "the next keepalive")
    rig.carries(site, hub)
    ksft_eq(hub.checksum_errors() + site.checksum_errors(), 0)


def test_gre_site_moves_in_a_transfer():
    rig.Namespace().run("modprobe fou")
    words = f"remote {FAR_B[4]} key 1001 ttl 64 encap fou encap-sport {PORT} encap-dport {PORT}"
    fou = f"fou add port {PORT} ipproto 47"
    site, router, hub = behind_nat(fou, f"link add t0 type gre {words}")
    rig.carries(site, hub)
    rig.transfer(site, hub, INNER_B[4], 400_000, midway=lambda: move(router))
    ksft_eq((peer_of(hub), hub.checksum_errors()), (("203.0.113.9", 40001), 0))


if __name__ == "__main__":
    rig.main(globals())
