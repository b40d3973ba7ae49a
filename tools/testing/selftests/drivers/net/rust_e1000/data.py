#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# slow guests: e1000 igb
# stress: dma
"""Data arrives intact at every frame size, with each offload on and off."""

import itertools
import socket

from ksft import KsftFailEx, KsftNamedVariant, defer, ksft_eq, ksft_gt, ksft_lt, ksft_variants
from rig import IS_IGB, MAX_MTU, main, only_on
from traffic import NOISE, Traffic, connect, frame, receive, roomy, tap

OFFLOADS = ("sg", "tx", "tso", "rx", "gro", "rxvlan")
DEFAULTS = "sg on tx on tso on rx on gro on rxvlan on rx-all off rx-fcs off"
# rust_igb has no such features.
RAW = [] if IS_IGB else ["rx-all", "rx-fcs"]
UDP_HEADERS, TCP_HEADERS = 28, 52


def payload(size):
    return NOISE[size : 2 * size]


def sweep_udp(rig, addresses, sizes):
    """Send a datagram of each size each way. These are linear packets."""
    udp = (socket.AF_INET6 if ":" in addresses[0] else socket.AF_INET, socket.SOCK_DGRAM)
    with roomy(rig.dut.socket(*udp)) as near, roomy(rig.peer.socket(*udp)) as far:
        near.bind((addresses[0], 0))
        far.bind((addresses[1], 0))
        for source, sink in ((near, far), (far, near)):
            source.connect(sink.getsockname())
            # Too few at a time to overrun a receive ring.
            for batch in itertools.batched(sizes, 24, strict=False):
                for size in batch:
                    source.send(payload(size))
                for size in batch:
                    if sink.recv(1 << 16) != payload(size):
                        raise KsftFailEx(f"{size} bytes of UDP from {source.getsockname()[0]}")


def sweep_tcp(rig, addresses, sizes):
    """Send a segment of each size each way. These have their data in page fragments."""
    near, far = connect(rig, addresses)
    with roomy(near), roomy(far):
        for source, sink in ((near, far), (far, near)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with sink.makefile("rb") as stream:
                for batch in itertools.batched(sizes, 24, strict=False):
                    # MSG_EOR keeps TCP from merging one write with the next.
                    for size in batch:
                        source.sendall(payload(size), socket.MSG_EOR)
                    if stream.read(sum(batch)) != b"".join(map(payload, batch)):
                        raise KsftFailEx(f"{batch} bytes of TCP from {source.getsockname()[0]}")


def set_features(rig, features):
    rig.dut.change(f"ethtool -K DEV {features}", f"ethtool -K DEV {DEFAULTS}")
    before = rig.dut.damaged(), rig.peer.damaged()
    defer(lambda: ksft_eq((rig.dut.damaged(), rig.peer.damaged()), before, "damaged packets"))


def all_but(*off):
    return " ".join(f"{name} {'off' if name in off else 'on'}" for name in OFFLOADS)


@ksft_variants(
    [
        KsftNamedVariant("all_on", all_but(), False),
        KsftNamedVariant("all_off", all_but(*OFFLOADS), False),
        KsftNamedVariant("sg_off", all_but("sg", "tso"), False),
        KsftNamedVariant("tx_off", all_but("tx", "tso"), False),
        KsftNamedVariant("tso_rx_gro_off", all_but("tso", "rx", "gro"), False),
        *[KsftNamedVariant("rx_all_and_fcs_on", "rx-all on rx-fcs on", False)] * bool(RAW),
        KsftNamedVariant("vlan_on", all_but(), True),
        KsftNamedVariant("vlan_off", all_but("rxvlan"), True),
    ]
)
def every_size(rig, features, tagged):
    set_features(rig, features)
    addresses = rig.add_vlan() if tagged else (rig.dut.v4, rig.peer.v4)
    rig.ping(1500, addresses)
    sweep_udp(rig, addresses, range(1500 - UDP_HEADERS + 1))
    sweep_tcp(rig, addresses, range(1, 1500 - TCP_HEADERS + 1))


def ipv6(rig):
    set_features(rig, all_but())
    rig.ping()
    addresses = rig.dut.v6, rig.peer.v6
    sweep_tcp(rig, addresses, [*range(1, 1428, 7), 1428, 30_000])
    sweep_udp(rig, addresses, [*range(0, 1452, 7), 1452])


def near_multiples(step, limit, below, above):
    """List the sizes up to `limit` that are just below or above a multiple of `step`."""
    return [n for n in range(1, limit + 1) if n % step <= above or n % step >= step - below]


def segmentation(rig):
    """The last segment is empty, short or full, in packets up to the largest."""
    set_features(rig, all_but())
    rig.ping()
    before = rig.dut.statistics()["tx_tcp_seg_good"]
    sweep_tcp(rig, None, near_multiples(1448, 3 * 1448, 9, 9) + near_multiples(1448, 65535, 0, 1))
    ksft_gt(rig.dut.statistics()["tx_tcp_seg_good"], before)


@ksft_variants([KsftNamedVariant("all_on", ()), KsftNamedVariant("all_off", OFFLOADS)])
def jumbo_sizes(rig, off):
    """Every size that ends a frame, or its check sequence, near the end of a buffer."""
    set_features(rig, all_but(*off))
    defer(rig.set_mtu, 1500)
    rig.set_mtu(MAX_MTU)
    rig.ping(MAX_MTU)
    frames = near_multiples(2048, MAX_MTU, 8, 8) + list(range(100, MAX_MTU, 251))
    frames += range(MAX_MTU + 6, MAX_MTU + 15)
    addresses = rig.dut.v4, rig.peer.v4
    sweep_udp(rig, addresses, [n - 14 - UDP_HEADERS for n in frames if n > 99])
    sweep_tcp(rig, addresses, [n - 14 - TCP_HEADERS for n in frames if n > 99])


def short_frames_are_padded_with_zeros(rig):
    rig.ping()
    with tap(rig.dut) as near, tap(rig.peer) as far:
        for size in range(14, 65):
            data = frame(rig.peer.mac, size)
            near.send(data)
            ksft_eq(receive(far)[0], data.ljust(60, b"\0"))


def long_frames_are_refused(rig):
    """A buffer for the usual MTU is smaller than the card has been told, so none may reach one."""
    defer(rig.set_peer_mtu, 1500)
    rig.set_peer_mtu(9000)
    rig.ping()
    with tap(rig.dut) as near, tap(rig.peer) as far:
        for size in (1537, 2044, 2049, 9014):
            far.send(frame(rig.dut.mac, size))
            far.send(good := frame(rig.dut.mac, 1514))
            ksft_eq(receive(near)[0] == good, True, f"the frame after one of {size} bytes")


def rx_fcs_keeps_four_more_bytes(rig):
    """QEMU counts the check sequence in the length, but does not write it."""
    only_on("e1000")
    set_features(rig, "rx-fcs on")
    rig.ping()
    with tap(rig.dut) as near, tap(rig.peer) as far:
        for size in (60, 255, 256, 1514):
            data = frame(rig.dut.mac, size)
            far.send(data)
            ksft_eq(receive(near)[0][:-4], data)


def gro_merges_segments(rig):
    """The peer sends whole windows at once, so some poll finds several segments."""
    rig.ping()
    for state, compare in (("on", ksft_gt), ("off", ksft_lt)):
        set_features(rig, f"gro {state}")
        with tap(rig.dut) as near, Traffic(rig):
            compare(max(len(near.recv(1 << 16)) for _ in range(60)), 1515)


@ksft_variants([*OFFLOADS, *RAW])
def switch_under_traffic(rig, feature):
    names = {
        "sg": "scatter-gather",
        "tx": "tx-checksumming",
        "tso": "tcp-segmentation-offload",
        "rx": "rx-checksumming",
        "gro": "generic-receive-offload",
        "rxvlan": "rx-vlan-offload",
    }
    default = f"{feature} on" in DEFAULTS
    addresses = rig.add_vlan() if feature == "rxvlan" else None
    rig.ping(100, addresses)
    with Traffic(rig, addresses) as traffic:
        for state in (not default, default):
            rig.dut.run(f"ethtool -K DEV {feature} {'on' if state else 'off'}")
            ksft_eq(rig.dut.query("-k")[names.get(feature, feature)]["active"], state)
            traffic.flows()


main(
    [
        every_size,
        ipv6,
        segmentation,
        jumbo_sizes,
        short_frames_are_padded_with_zeros,
        long_frames_are_refused,
        rx_fcs_keeps_four_more_bytes,
        gro_merges_segments,
        switch_under_traffic,
    ]
)
