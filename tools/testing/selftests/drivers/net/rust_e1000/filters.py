#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# guests: rust_e1000
# slow guests: igb
"""The card takes the frames it was asked to take, and no others. VLAN tags survive."""

import socket
import struct

from ksft import defer, ksft_eq
from rig import DRIVER, main, wait_for
from traffic import PACKET_ADD_MEMBERSHIP, SOL_PACKET, frame, octets, receive, tap

PACKET_MR_MULTICAST, PACKET_MR_UNICAST = 0, 3
BROADCAST = "ff:ff:ff:ff:ff:ff"
STRANGER = "00:00:5e:00:53:99"
GROUPS = [f"01:00:5e:90:10:{n:02x}" for n in range(40)]
STATIONS = [f"00:00:5e:00:53:{n:02x}" for n in range(0x10, 0x30)]


def expect(rig, taken=(), refused=()):
    """Wait until the card filters as stated. A probe is an address, or (address, VLAN ID)."""
    probes = [probe if isinstance(probe, tuple) else (probe, None) for probe in (*taken, *refused)]

    def filters_so():
        frames = [frame(address, 100, tci) for address, tci in probes]
        last = frame(BROADCAST)
        for data in (*frames, last):
            far.send(data)
        # Frames keep their order, so what has not come before the last will not come.
        seen = {data[14:18] for data, _ in iter(lambda: receive(near), (last, None))}
        serials = [data[14:18] if data[12] == 0x88 else data[18:22] for data in frames]
        return [serial in seen for serial in serials] == [
            n < len(taken) for n in range(len(probes))
        ]

    rig.ping()
    with tap(rig.dut) as near, tap(rig.peer) as far:
        wait_for(f"the card to take {taken} and refuse {refused}", filters_so)


def join(rig, kind, addresses):
    """Add addresses to the card's lists, until the socket that is returned is closed."""
    sock = rig.dut.socket(socket.AF_PACKET, socket.SOCK_RAW)
    for address in addresses:
        request = struct.pack("iHH8s", int(rig.dut.read("ifindex")), kind, 6, octets(address))
        sock.setsockopt(SOL_PACKET, PACKET_ADD_MEMBERSHIP, request)
    return sock


def default(rig):
    expect(rig, [rig.dut.mac, BROADCAST], [STRANGER, *GROUPS])


def unicast_list(rig):
    with join(rig, PACKET_MR_UNICAST, STATIONS[:14]):
        expect(rig, [rig.dut.mac, *STATIONS[:14]], STATIONS[14:])
    expect(rig, [rig.dut.mac], STATIONS)


def unicast_list_too_long_for_the_card(rig):
    with join(rig, PACKET_MR_UNICAST, STATIONS):
        expect(rig, [rig.dut.mac, *STATIONS], GROUPS)
    expect(rig, [rig.dut.mac], STATIONS)


def multicast_list(rig):
    """More groups than there are exact filters, so some go by their hash."""
    with join(rig, PACKET_MR_MULTICAST, GROUPS[:30]):
        expect(rig, GROUPS[:30], [STRANGER, *GROUPS[30:]])
        rig.dut.ip("link set DEV down", "link set DEV up")
        expect(rig, GROUPS[:30], [STRANGER, *GROUPS[30:]])
    expect(rig, [], GROUPS)


def all_multicast(rig):
    with defer(rig.dut.run, "ip link set DEV allmulticast off"):
        rig.dut.run("ip link set DEV allmulticast on")
        expect(rig, GROUPS, [STRANGER])
    expect(rig, [], GROUPS)


def promiscuous(rig):
    with defer(rig.dut.run, "ip link set DEV promisc off"):
        rig.dut.run("ip link set DEV promisc on")
        expect(rig, [STRANGER, *GROUPS])
    expect(rig, [], [STRANGER, *GROUPS])


def new_address(rig):
    defer(rig.peer.run, "ip neighbour flush dev DEV")
    rig.dut.change(f"ip link set DEV address {STRANGER}", f"ip link set DEV address {rig.dut.mac}")
    rig.peer.run("ip neighbour flush dev DEV")
    expect(rig, [STRANGER], [rig.dut.mac])
    rig.dut.ip("link set DEV down", "link set DEV up")
    expect(rig, [STRANGER], [rig.dut.mac])


def vlan_filter(rig):
    def tagged(*ids):
        return [(rig.dut.mac, vid) for vid in ids]

    # 31 and 32 are in neighbouring table words.
    ids = (1, 31, 32, 4094)
    rig.dut.ip(*(f"link add link DEV name v{vid} up type vlan id {vid}" for vid in ids))
    defer(rig.dut.ip, *(f"link del v{vid}" for vid in ids if vid != 32))
    expect(rig, tagged(None, 0, *ids), tagged(2, 33, 4093))
    rig.dut.ip("link del v32", "link set DEV promisc on")
    expect(rig, tagged(2, 32, 33))
    rig.dut.ip("link set DEV promisc off")
    expect(rig, tagged(1, 31, 4094), tagged(2, 32, 33))
    rig.dut.ip("link set DEV down", "link set DEV up")
    expect(rig, tagged(1, 31, 4094), tagged(2, 32, 33))


def tags_keep_their_id_and_priority(rig):
    """Whether or not the card strips them, in promiscuous mode, and after down and up."""
    tci = 5 << 13 | 100
    addresses = rig.add_vlan("egress-qos-map 0:5")
    defer(rig.dut.run, "ethtool -K DEV rxvlan on")
    for strip in ("on", "off"):
        rig.dut.run(f"ethtool -K DEV rxvlan {strip}")
        for step in (["promisc on"], ["promisc off"], ["down", "up"]):
            rig.dut.ip(*(f"link set DEV {words}" for words in step))
            rig.ping(1500, addresses)
            with tap(rig.dut) as near, tap(rig.peer) as far:
                # With the drop-eligible bit too. The C driver strips all but the ID.
                far.send(frame(rig.dut.mac, 1518, tci | 1 << 12))
                wanted = 100 if DRIVER == "e1000" and strip == "on" else tci | 1 << 12
                ksft_eq(receive(near)[1], wanted, f"received, rxvlan {strip}, {step}")


def tags_are_sent_whole(rig):
    rig.add_vlan("egress-qos-map 0:5")
    rig.peer.change("ethtool -K DEV rxvlan off", "ethtool -K DEV rxvlan on")
    defer(rig.dut.run, "ethtool -K DEV rxvlan on")
    for state in ("on", "off"):
        rig.dut.run(f"ethtool -K DEV rxvlan {state}")
        ksft_eq(rig.dut.query("-k")["tx-vlan-offload"]["active"], state == "on")
        rig.ping()
        with rig.dut.socket(socket.AF_PACKET, socket.SOCK_RAW) as near, tap(rig.peer) as far:
            data = frame(rig.peer.mac, 1514)
            near.sendto(data, ("vlan100", 0))
            ksft_eq(receive(far), (data, 5 << 13 | 100))


main(
    [
        default,
        unicast_list,
        unicast_list_too_long_for_the_card,
        multicast_list,
        all_multicast,
        promiscuous,
        new_address,
        vlan_filter,
        tags_keep_their_id_and_priority,
        tags_are_sent_whole,
    ]
)
