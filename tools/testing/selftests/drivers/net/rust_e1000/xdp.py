#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# guests: rust_e1000
# slow guests: igb
# stress: dma
"""Native XDP: every verdict, byte for byte, and the life of a program on a changing device."""

import json
import socket
from pathlib import Path

from ksft import defer, ksft_eq, ksft_in, ksft_ne, ksft_variants
from rig import ENABLE, IMC, IMS, MAX_MTU, TCTL, TDT, main, only_rust, use_queue, wait_for
from traffic import Traffic, frame, memory_charged, receive, tap

ABORTED, DROP, PASS, TX, REDIRECT = range(5)
UNKNOWN = 99
OBJECT = Path(__file__).with_name("obey.bpf.o")
# A buffer holds 2048 bytes, and the last four of a frame are its check sequence.
SIZES = (60, 61, 1514, 2043, 2044, 2045, 2047, 2048, 2049, 4092, 4093, 9014)


def attach(rig, program, fail=True):
    only_rust("has no native XDP, or none for fragments")
    return rig.dut.run(f"ip -force link set DEV xdpdrv obj {OBJECT} program {program}", fail)


def start(rig, program, mtu=1500):
    """Attach a program, until the end of the case."""
    defer(rig.reset)
    if mtu != 1500:
        defer(rig.peer.run, "ip link set DEV mtu 1500")
        rig.set_mtu(mtu)
    attach(rig, program)
    rig.ping(mtu)


def order(verdict, size=60, ifindex=0, cut=0):
    """Return a frame for obey.bpf.c, and what that makes of it."""
    sent = bytearray(frame("ff:ff:ff:ff:ff:ff", size))
    sent[18:21] = verdict, ifindex, cut
    seen = sent[: size - cut]
    seen[11] = 0xFE
    return bytes(sent), bytes(seen)


def count(rig, name):
    return int(rig.dut.read(f"statistics/{name}"))


def max_mtu(rig):
    return json.loads(rig.dut.run("ip -details -json link show DEV").stdout)[0]["max_mtu"]


def check_verdicts(rig, sizes):
    ifindex = int(rig.dut.read("ifindex"))
    with tap(rig.dut) as near, tap(rig.peer) as far:
        for size in sizes:
            for verdict, sink in ((PASS, near), (TX, far), (REDIRECT, far)):
                # The first would be the next to arrive, if it were not dropped.
                far.send(order(DROP, size)[0])
                sent, seen = order(verdict, size, ifindex)
                far.send(sent)
                ksft_eq(receive(sink)[0] == seen, True, f"verdict {verdict}, {size} bytes")


def verdicts(rig):
    start(rig, "whole")
    check_verdicts(rig, SIZES[:3])

    dropped, received = count(rig, "rx_dropped"), count(rig, "rx_packets")
    with tap(rig.dut) as near, tap(rig.peer) as far:
        # No interface has the index 0.
        for verdict in (ABORTED, UNKNOWN, REDIRECT, DROP):
            far.send(order(verdict)[0])
        sent, seen = order(PASS)
        far.send(sent)
        ksft_eq(receive(near)[0], seen)
        wait_for("five frames to count", lambda: count(rig, "rx_packets") >= received + 5)
        ksft_eq(count(rig, "rx_dropped"), dropped + 3, "failures count, and XDP_DROP does not")

        sent, seen = order(TX, cut=30)
        far.send(sent)
        ksft_eq(receive(far)[0], seen + bytes(30), "a short frame is padded with zeroes")

    rig.dut.ip("link add in0 up type veth peer name in1", "link set in1 up")
    defer(rig.dut.run, "ip link del in0")
    rig.dut.run(f"ip link set in1 xdpdrv obj {OBJECT} program whole")
    with tap(rig.peer) as far, socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as source:
        for size in (42, 1514):
            sent, seen = order(REDIRECT, size, int(rig.dut.read("ifindex")))
            source.sendto(sent, ("in0", 0))
            ksft_eq(receive(far)[0], seen.ljust(60, b"\0"), "a frame from another device")


def fragments(rig):
    start(rig, "fragments", 9000)
    check_verdicts(rig, SIZES)
    with tap(rig.peer) as far:
        sent, seen = order(TX, 4100, cut=200)
        far.send(sent)
        ksft_eq(receive(far)[0] == seen, True, "the program removes a fragment")

    refusal = attach(rig, "whole", fail=False)
    ksft_ne(refusal.ret, 0)
    ksft_in("MTU is too large", refusal.stderr)
    check_verdicts(rig, SIZES[-1:])

    rig.dut.run("ip link set DEV mtu 2026")
    attach(rig, "whole")
    ksft_in("device maximum", rig.dut.run("ip link set DEV mtu 2027", fail=False).stderr)
    ksft_eq(max_mtu(rig), 2026)
    ksft_eq(rig.dut.read("mtu"), "2026")
    rig.ping(2026)
    check_verdicts(rig, [2040])

    errors = count(rig, "rx_length_errors")
    with tap(rig.peer) as far:
        far.send(order(TX, 3000)[0])
        wait_for("a frame of two buffers to count", lambda: count(rig, "rx_length_errors") > errors)
    check_verdicts(rig, [60])

    rig.dut.run("ip link set DEV xdpdrv off")
    ksft_eq(max_mtu(rig), MAX_MTU)


def shares_a_small_ring_with_the_stack(rig):
    """Replacing or removing the program does not restart the card."""
    rig.dut.run("ethtool -G DEV rx 48 tx 48")
    start(rig, "whole")
    flaps = rig.dut.read("carrier_down_count")
    with Traffic(rig) as traffic, tap(rig.peer) as far:
        for change in (f"obj {OBJECT} program fragments", "off"):
            for _ in range(200):
                far.send(order(TX, 1000)[0])
            rig.dut.run(f"ip -force link set DEV xdpdrv {change}")
            traffic.flows()
    ksft_eq(rig.dut.read("carrier_down_count"), flaps)
    with tap(rig.dut) as near, tap(rig.peer) as far:
        sent, _ = order(DROP)
        far.send(sent)
        # The program is gone, so that arrives, perhaps after some of those before it.
        wait_for("the frame to pass", lambda: receive(near)[0] == sent, 0)


@ksft_variants(["down", "unbind"])
def full_ring_is_emptied(rig, how):
    """The final checks of the guest find any frame, mapping or program that is left behind."""
    rig.dut.run("ethtool -G DEV tx 48")
    start(rig, "whole")
    dropped = count(rig, "tx_dropped")
    rig.dut.register(TCTL, rig.dut.register(TCTL) & ~ENABLE)
    with tap(rig.peer) as far:

        def overflows():
            for verdict in (TX, REDIRECT) * 16:
                far.send(order(verdict, ifindex=int(rig.dut.read("ifindex")))[0])
            return count(rig, "tx_dropped") > dropped

        wait_for("the ring to overflow", overflows)
    if how == "down":
        rig.dut.ip("link set DEV down", "link set DEV up")
        rig.ping()
        check_verdicts(rig, [60])
    else:
        rig.reset()


def burst(rig, near, far, frames):
    """Have one poll find many frames, and wait until it has dealt with them."""
    mask = wait_for("interrupts to be unmasked", lambda: rig.dut.register(IMS))
    rig.dut.register(IMC, mask)
    for sent in frames:
        far.send(sent)
    far.send(order(PASS)[0])
    rig.dut.register(IMS, mask)
    receive(near)


@ksft_variants([48, 96, 256])
def flood_leaves_room_for_the_stack(rig, ring):
    """With the transmitter stopped, a flood fills all that it may. Each frame past that counts."""
    rig.dut.run(f"ethtool -G DEV tx {ring}")
    start(rig, "whole")
    flood = order(TX, 1000)[0]
    redirected = order(REDIRECT, ifindex=int(rig.dut.read("ifindex")))[0]
    with tap(rig.dut) as near, tap(rig.peer) as far:
        rig.dut.register(TCTL, rig.dut.register(TCTL) & ~ENABLE)
        before = count(rig, "tx_dropped")
        while count(rig, "tx_dropped") == before:
            burst(rig, near, far, [flood] * 50)

        before = count(rig, "tx_dropped")
        burst(rig, near, far, [redirected] * 50)
        ksft_eq(count(rig, "tx_dropped") - before, 50, "redirected frames that were dropped")

        use_queue()
        tail = rig.dut.register(TDT)
        near.send(frame(rig.peer.mac))
        ksft_ne(rig.dut.register(TDT), tail, "the stack's packet is in the ring")


@ksft_variants([1500, 9000])
def buffers_shrink_when_the_program_goes(rig, mtu):
    """Each has a page to itself while a program runs, and a socket is charged for all of it."""
    start(rig, "fragments", mtu)
    sent, _ = order(PASS, 1400)
    large = memory_charged(rig, sent)
    rig.dut.run("ip link set DEV xdpdrv off")
    wait_for("a smaller buffer", lambda: memory_charged(rig, sent) < large, 0)
    rig.ping(mtu)


def jumbo_frames_fit_the_smallest_ring(rig):
    rig.dut.run("ethtool -G DEV tx 48")
    start(rig, "fragments", MAX_MTU)
    check_verdicts(rig, [MAX_MTU + 14])


main(
    [
        verdicts,
        fragments,
        shares_a_small_ring_with_the_stack,
        full_ring_is_emptied,
        flood_leaves_room_for_the_stack,
        buffers_shrink_when_the_program_goes,
        jumbo_frames_fit_the_smallest_ring,
    ]
)
