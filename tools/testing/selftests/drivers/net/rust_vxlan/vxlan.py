#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# guests: rust_udptun
"""The sample rust_vxlan, in A, against the kernel's vxlan and against RFC 7348."""

import socket
import struct

import rig
import rtnl
import wire
from ksft import ksft_eq, ksft_gt, ksft_in, ksft_not_in, ksft_raises, ksft_true, ksft_variants
from rig import INNER_A, INNER_B, OUTER, OUTER_A, OUTER_B, wait_for
from rtnl import IFLA_ADDRESS, attr

IFLA_VXLAN_ID, IFLA_VXLAN_GROUP, IFLA_VXLAN_PORT, IFLA_VXLAN_GROUP6 = 1, 2, 15, 16
VNI, IANA_PORT, VNI_IS_VALID = 0xABCDEF, 4789, 0x08
MAC_A, MAC_B = bytes.fromhex("00005e005301"), bytes.fromhex("00005e005302")
# The outer IP and UDP headers, VXLAN's, and the inner Ethernet header.
OVERHEAD = {4: 50, 6: 70}


def vni(number=VNI):
    return rtnl.u32(IFLA_VXLAN_ID, number)


def remote(address):
    return attr(IFLA_VXLAN_GROUP6 if ":" in address else IFLA_VXLAN_GROUP, wire.packed(address))


def port(number):
    return attr(IFLA_VXLAN_PORT, number.to_bytes(2, "big"))


def add(ns, *attrs):
    ns.rtnl().add("vx0", attr(IFLA_ADDRESS, MAC_A), rtnl.link_info("rust_vxlan", b"".join(attrs)))


def kernels(outer, dstport=IANA_PORT):
    words = f"id {VNI} remote {OUTER_A[outer]} dev eth0 dstport {dstport} udpcsum"
    return f"link add vx0 type vxlan {words}"


def joined(outer):
    a, b = rig.cabled(in_b=[kernels(outer), *rig.ethernet("vx0", INNER_B, 2)])
    add(a, vni(), remote(OUTER_B[outer]))
    a.ip(*rig.ethernet("vx0", INNER_A, 1))
    return a, b


def one_sided(outer):
    """Return a plain socket in B that stands for the other end."""
    a, b = rig.cabled()
    add(a, vni(), remote(OUTER_B[outer]))
    a.ip(*rig.addresses("vx0", INNER_A))
    rig.echo(b, a, OUTER_A[outer])
    peer = b.udp(OUTER_B[outer], IANA_PORT)
    peer.connect((OUTER_A[outer], IANA_PORT))
    return a, b, peer


def datagram(packet, number=VNI, flags=VNI_IS_VALID):
    ethernet = MAC_A + MAC_B + wire.ETHERTYPE[packet[0] >> 4].to_bytes(2, "big")
    return struct.pack("!B3xI", flags, number << 8) + ethernet + packet


def compute_checksums(a, b):
    """Have segments cut and checksums computed and checked, as on a plain link."""
    for ns in a, b:
        for offload in "tx", "rx":
            ns.rtnl().set_offload("eth0", offload, False)


@ksft_variants(OUTER)
def test_against_vxlan(outer):
    a, b = joined(outer)
    beneath = rig.Capture(b)
    rig.carries(a, b)
    ksft_gt(beneath.longest(), 1500)
    for address in INNER_A.values():
        ksft_in(f"{address} lladdr {MAC_A.hex(':')}", b.ip("neigh show dev vx0"))

    compute_checksums(a, b)
    rig.carries(a, b)
    ksft_eq(a.checksum_errors() + b.checksum_errors(), 0)
    ksft_eq(a.link("vx0")["mtu"], 1500 - OVERHEAD[outer])
    ksft_eq(a.counters("vx0")["rx_errors"] + a.counters("vx0")["tx_errors"], 0)


@ksft_variants(OUTER)
def test_from_a_bridge(outer):
    a, b = rig.cabled(in_b=[kernels(outer, 7000), *rig.ethernet("vx0", INNER_B, 2)])
    host = rig.Namespace()
    add(a, vni(), remote(OUTER_B[outer]), port(7000))
    a.ip(
        "link add br0 up type bridge",
        f"link add lan0 up master br0 type veth peer name eth0 netns {host.path}",
        "link set vx0 up master br0",
    )
    host.ip(f"link set eth0 mtu {1500 - OVERHEAD[outer]}", *rig.ethernet("eth0", INNER_A, 1))
    host.settle("eth0")
    a.settle("lan0", "vx0", "br0")
    compute_checksums(a, b)
    rig.carries(host, b)
    ksft_eq(host.checksum_errors() + b.checksum_errors(), 0)


@ksft_variants(OUTER)
def test_vlan_on_top(outer):
    def vlan(addrs, number):
        # The tag needs room, and nothing but the VLAN has an address.
        create = "link add v7 link vx0 mtu 1400 type vlan id 7"
        return "link set vx0 up", create, *rig.ethernet("v7", addrs, number)

    a, b = rig.cabled(in_b=[kernels(outer), *vlan(INNER_B, 2)])
    add(a, vni(), remote(OUTER_B[outer]))
    a.ip(*vlan(INNER_A, 1))
    compute_checksums(a, b)
    rig.carries(a, b)
    ksft_eq(a.checksum_errors() + b.checksum_errors(), 0)


@ksft_variants(OUTER)
def test_gso(outer):
    """A long packet leaves the device beneath whole, unless that cannot take it."""
    a, b = joined(outer)
    datagrams = [bytes([n]) * 1000 for n in range(10)]
    for whole in True, False:
        a.rtnl().set("eth0", rtnl.u32(rtnl.IFLA_GSO_MAX_SEGS, 1000 if whole else 1))
        for inner in 4, 6:
            rig.echo(a, b, INNER_B[inner])
            inbox, beneath = b.udp(INNER_B[inner]), rig.Capture(b)
            rig.send_train(a.udp_to(*inbox.getsockname()[:2]), datagrams)
            ksft_eq([inbox.recv(2000) for _ in datagrams], datagrams)
            ksft_eq(beneath.longest() > 10_000, whole, "UDP")
            rig.transfer(a, b, INNER_B[inner], 50_000)
            ksft_eq(beneath.longest() > 1500, whole, "TCP")


@ksft_variants(OUTER)
def test_gro(outer):
    a, b, peer = one_sided(outer)
    b.run("ethtool -K eth0 tso off tx-udp-segmentation off")
    a.rtnl().set_offload("eth0", "gro", True)
    # So that whatever is merged was merged before decapsulation.
    a.rtnl().set_offload("vx0", "gro", False)
    above = rig.Capture(a, "vx0").sock

    def arrives_as(inner, numbers):
        """Send a TCP segment with each VNI in one burst, and return the payloads that come out."""
        ends = INNER_B[inner], INNER_A[inner]
        segments = (wire.tcp_packet(*ends, 500 * n, bytes([n]) * 500) for n in range(len(numbers)))
        rig.send_train(peer, list(map(datagram, segments, numbers)))
        payloads = []
        while sum(map(len, payloads)) < 500 * numbers.count(VNI):
            data, (_, _, direction, *_) = above.recvfrom(70000)
            if direction == socket.PACKET_HOST:
                payloads.append(wire.parse_ip(data).payload[20:])
        return payloads

    data = b"".join(bytes([n]) * 500 for n in range(8))
    for inner in 4, 6:
        ksft_eq(arrives_as(inner, [VNI] * 8), [data])
        ksft_eq(arrives_as(inner, [VNI] * 4 + [VNI - 1] * 4), [data[:2000]], "another VNI's data")


@ksft_variants(OUTER)
def test_header_on_the_wire(outer):
    a, b, _ = one_sided(outer)
    a.ip(f"neigh add {INNER_B[4]} lladdr {MAC_B.hex(':')} dev vx0")
    beneath = rig.Capture(b)
    a.udp_to(INNER_B[4]).send(b"payload")
    while not (udp := beneath.next()[1]).payload.endswith(b"payload"):
        pass
    ksft_eq(udp.dport, IANA_PORT)
    ksft_eq(udp.payload[:22], bytes.fromhex("08000000abcdef00") + MAC_B + MAC_A + b"\x08\0")


def test_bad_datagrams():
    a, _, peer = one_sided(4)
    inbox = a.udp(INNER_A[4], 9)
    packet = wire.udp_packet(INNER_B[4], INNER_A[4], 9, b"bad")
    bad = [datagram(packet, number=VNI ^ 1 << bit) for bit in range(24)]
    bad += [datagram(packet, flags=flags) for flags in (0, 0xF7)]
    bad += [datagram(packet)[:size] for size in range(8 + 14)]
    for payload in [*bad, datagram(wire.udp_packet(INNER_B[4], INNER_A[4], 9, b"good"))]:
        peer.send(payload)
    ksft_eq(inbox.recv(10), b"good")

    def lost():
        counters = a.counters("vx0")
        return counters["rx_errors"] + counters["rx_dropped"]

    wait_for(lambda: lost() >= len(bad), "the drops")
    ksft_eq((lost(), a.counters("vx0")["rx_packets"]), (len(bad), 1))


def test_attributes():
    ns = rig.Namespace()
    ns.udp("0.0.0.0", 7777)
    peer = remote(OUTER_B[4])
    for name, attrs in {
        "nothing": [],
        "no VNI": [peer],
        "long VNI": [vni(1 << 24), peer],
        "short attribute": [attr(IFLA_VXLAN_ID, b"\1"), peer],
        "no peer": [vni()],
        "two peers": [vni(), peer, remote(OUTER_B[6])],
        "unspecified peer": [vni(), remote("0.0.0.0")],
        "multicast peer": [vni(), remote("233.252.0.1")],
        "port 0": [vni(), peer, port(0)],
        "port in use": [vni(), peer, port(7777)],
    }.items():
        with ksft_raises(OSError) as caught:
            add(ns, *attrs)
        ksft_true(caught.exception and caught.exception.strerror, f"{name}: no message")
        ksft_not_in("vx0", ns.devices(), name)
    ksft_true(ns.port_is_free(IANA_PORT))

    add(ns, vni((1 << 24) - 1), peer)
    reported = rtnl.info_data(ns.rtnl().get("vx0"))
    ksft_eq(reported, rtnl.parse(vni((1 << 24) - 1) + peer + port(IANA_PORT)))
    ksft_true(not ns.port_is_free(IANA_PORT))
    ns.rtnl().delete("vx0")
    ksft_true(ns.port_is_free(IANA_PORT))


if __name__ == "__main__":
    rig.main(globals())
