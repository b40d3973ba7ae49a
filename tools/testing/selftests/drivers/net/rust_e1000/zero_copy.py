#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# guests: rust_e1000
# slow guests: igb
# stress: dma
"""AF_XDP with no copy: every byte and every chunk, also when the card or the process goes."""

import errno
import os
import re
import signal
from pathlib import Path

from ksft import defer, ksft_eq, ksft_in, ksft_lt, ksft_raises, ksft_true, ksft_variants
from rig import (
    ENABLE,
    IS_IGB,
    MAX_MTU,
    TCTL,
    main,
    only_on,
    only_rust,
    skip_program,
    suspend,
    wait_for,
)
from traffic import frame, receive, tap
from xsk import NEED_WAKEUP, UNALIGNED_CHUNKS, ZEROCOPY, Socket

ABORTED, DROP, PASS, TX, REDIRECT = range(5)
OBJECT = Path(__file__).with_name("obey.bpf.o")
SIZES = (60, 61, 128, 129, 1000, 1514)
RDH, RDT = 0x2810, 0x2818


def attach(rig):
    rig.dut.run(f"ip link set DEV xdpdrv obj {OBJECT} program to_socket")


def start(rig, program=True):
    """Frames that are not IP all come to the first queue."""
    only_rust("has no AF_XDP without a copy, or none without a program")
    defer(rig.reset)
    if program:
        attach(rig)
        rig.ping()


def joined(rig, *args, **geometry):
    """Return a socket that gets the frames of the card's program."""
    sock = Socket(rig.dut, *args, **geometry)
    defer(sock.close)
    sock.join()
    wait_for("the carrier", rig.dut.carrier)
    return sock


def order(verdict=REDIRECT, size=60, ifindex=0):
    """Return a frame for obey.bpf.c, and what that makes of it."""
    sent = bytearray(frame("ff:ff:ff:ff:ff:ff", size))
    sent[18:21] = verdict, ifindex, 0
    return bytes(sent), bytes(sent[:11] + b"\xfe" + sent[12:])


def check_receiving(rig, sock, sizes=SIZES):
    orders = [order(size=size) for size in sizes]
    with tap(rig.peer) as far:
        for sent, _ in orders:
            far.send(sent)
    ksft_true(sock.receive(len(orders)) == [seen for _, seen in orders], "frames at the socket")


def check_sending(rig, sock, sizes=SIZES):
    frames = [frame(rig.peer.mac, size) for size in sizes]
    with tap(rig.peer) as far:
        addresses = sock.send(frames)
        ksft_eq(sock.completed(len(frames)), addresses)
        ksft_true(all(receive(far)[0] == sent.ljust(60, b"\0") for sent in frames), "sent frames")


def check_both(rig, sock):
    rig.ping()
    check_receiving(rig, sock)
    check_sending(rig, sock)


def is_unbound(rig):
    return f"maxmtu {MAX_MTU} " in rig.dut.run("ip -details link show DEV").stdout


def every_verdict(rig):
    start(rig)
    sock = joined(rig, headroom=2)
    ksft_true(sock.is_zero_copy())
    rig.ping(1500)
    # Twice round the ring, so that each chunk is used again.
    for _ in range(6):
        check_receiving(rig, sock, SIZES * 16)
    with tap(rig.dut) as near, tap(rig.peer) as far:
        for size in SIZES:
            for verdict, sink in (PASS, near), (TX, far), (REDIRECT, far):
                far.send(order(DROP, size)[0])
                far.send(order(ABORTED, size)[0])
                sent, seen = order(verdict, size, int(rig.dut.read("ifindex")))
                far.send(sent)
                ksft_true(receive(sink)[0] == seen, f"verdict {verdict}, {size} bytes")
                # Only a card that wrote there itself leaves it there.
                ksft_true(sock.umem.find(seen) >= 0, "the frame is in the socket's memory")
    ksft_eq(sock.rx.pop(), [])


def sends_with_no_program(rig):
    """A frame that is too short ends with its chunk, and is padded all the same."""
    start(rig, program=False)
    flaps = rig.dut.read("carrier_down_count")
    with Socket(rig.dut, chunks=0) as sock:
        rig.ping()
        check_sending(rig, sock, (18, 59, *SIZES) * 30)
    wait_for("the socket to be unbound", lambda: is_unbound(rig))
    ksft_eq(rig.dut.read("carrier_down_count"), flaps)


def chunks_survive_every_verdict(rig):
    """With so few, one that was lost would be missed."""
    start(rig)
    sock = joined(rig, ZEROCOPY | NEED_WAKEUP, chunks=8)
    with tap(rig.dut) as near, tap(rig.peer) as far:
        for verdict in (ABORTED, DROP, PASS, TX) * 10:
            far.send(order(verdict)[0])
            check_receiving(rig, sock, [60])
        ksft_eq(receive(near)[0][18], PASS)


def known_pages():
    """Count the pages that are free, or are a slab cache's or a process's."""
    Path("/proc/sys/vm/stat_refresh").write_text("1")
    zones = Path("/proc/zoneinfo").read_text()
    return sum(
        map(int, re.findall(r"(?:pages free|count:|nr_slab_\w+|nr_anon_pages) +(\d+)", zones))
    )


def failed_redirect_leaks_no_page(rig):
    """A device gets a copy of the chunk, in a page that no leak detector follows."""
    start(rig)
    sock = joined(rig)
    sent, _ = order(REDIRECT, ifindex=255)
    with tap(rig.peer) as far:

        def pages_after(bursts):
            for _ in range(bursts):
                for _ in range(100):
                    far.send(sent)
                check_receiving(rig, sock, [60])
            return known_pages()

        before, dropped = pages_after(5), int(rig.dut.read("statistics/rx_dropped"))
        ksft_lt(before - pages_after(40), 3000, "pages lost for 4000 frames")
    ksft_eq(int(rig.dut.read("statistics/rx_dropped")) - dropped, 4000)


def invalid_frame_holds_up_no_other(rig):
    start(rig, program=False)
    with Socket(rig.dut, chunks=0) as sock, tap(rig.peer) as far:
        frames = [frame(rig.peer.mac) for _ in range(10)]
        addresses = sock.send([*frames[:5], b"", *frames[5:]])
        ksft_eq([receive(far)[0] for _ in frames], frames)
        ksft_eq(sock.completed(11), addresses)


@ksft_variants([0, NEED_WAKEUP])
def goes_on_after_running_out_of_chunks(rig, flags):
    start(rig)
    sock = joined(rig, ZEROCOPY | flags, chunks=0)
    wait_for("the flag", lambda: sock.needs_wakeup() == bool(flags))
    sock.give(range(400))
    if flags:
        sock.wake()
    # The igb drops a frame that comes before the poll has given it a chunk.
    wait_for("the card to have chunks", lambda: rig.dut.register(RDT) != rig.dut.register(RDH))
    wait_for("the flag to go", lambda: not sock.needs_wakeup())
    with tap(rig.peer) as far:
        sent, seen = order()
        far.send(sent)
    wait_for("a frame", lambda: sock.rx.producer.value)
    ksft_eq(sock.receive(), [seen])


@ksft_variants(["rings", "mtu", "down", "program", "suspend"])
def survives(rig, change):
    start(rig)
    sock = joined(rig)
    check_both(rig, sock)
    if change == "down":
        rig.dut.ip("link set DEV down", "link set DEV up")
    elif change == "program":
        rig.dut.run("ip link set DEV xdpdrv off")
        # The stack must not depend on the socket's chunks now.
        rig.ping()
        check_sending(rig, sock)
        attach(rig)
        sock.join()
    elif change == "suspend":
        suspend()
    elif change == "rings":
        rig.dut.run("ethtool -G DEV rx 64 tx 64")
    else:
        rig.dut.run("ip link set DEV mtu 1400")
    rig.ping()
    check_receiving(rig, sock, SIZES[:-1])
    check_sending(rig, sock, SIZES[:-1])


def stall(rig, sock):
    """Leave frames of the socket in the card's ring, and more waiting. Return their addresses."""
    rig.dut.register(TCTL, rig.dut.register(TCTL) & ~ENABLE)
    addresses = sock.send([frame(rig.peer.mac)] * 300)
    wait_for("the card to be given frames", lambda: sock.tx.consumer.value)
    return addresses


def reset_gives_every_frame_back(rig):
    start(rig)
    sock = joined(rig)
    rig.ping()
    addresses = stall(rig, sock)
    rig.dut.run("ethtool -G DEV tx 128")
    ksft_eq(sock.completed(len(addresses)), addresses)
    check_both(rig, sock)


@ksft_variants([True, False])
def process_dies_with_frames_in_the_ring(rig, program):
    """The guest's final checks find any mapping that is left, and KASAN any later use."""
    start(rig, program)
    sock = Socket(rig.dut)
    rig.ping()
    stall(rig, sock)
    if not (child := os.fork()):
        signal.pause()
    sock.close()
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    wait_for("the socket to be unbound", lambda: is_unbound(rig))
    rig.ping()
    # The card has let go of the memory, which this process still has.
    sock.umem[:] = bytes(len(sock.umem))
    with tap(rig.dut) as near, tap(rig.peer) as far:
        for _ in range(3):
            sent, _ = order(PASS, 1000)
            far.send(sent)
            ksft_eq(receive(near)[0][12:], sent[12:])
    ksft_eq(sock.umem.find(sent[12:]), -1)


def card_is_unbound_under_a_socket(rig):
    start(rig)
    sock = joined(rig)
    rig.ping()
    stall(rig, sock)
    rig.dut.unbind()
    with ksft_raises(OSError) as raised:
        sock.wake()
    ksft_eq(raised.exception.errno, errno.ENXIO)


def copies_when_a_frame_might_not_fit(rig):
    start(rig, program=False)
    cases = [(1500, {"headroom": 512}), (3000, {"size": 4096})]
    cases += [(1500, {"umem_flags": UNALIGNED_CHUNKS})] * (not IS_IGB)
    for mtu, geometry in cases:
        rig.dut.run(f"ip link set DEV mtu {mtu}")
        with ksft_raises(OSError):
            Socket(rig.dut, **geometry)
        with Socket(rig.dut, 0, **geometry) as sock:
            ksft_eq(sock.is_zero_copy(), False, str(geometry))


def mtu_stays_within_a_chunk(rig):
    start(rig, program=False)
    with Socket(rig.dut):
        ksft_eq(rig.dut.refusal("ip link set DEV mtu 2000"), "Invalid argument")
        ksft_in("maximum", rig.dut.refusal("ip link set DEV mtu 3000"))
    with Socket(rig.dut, size=4096):
        rig.dut.run("ip link set DEV mtu 2000")
    wait_for("the socket to be unbound", lambda: is_unbound(rig))


def other_queues_and_the_link_run_on(rig):
    only_on("igb")
    rig.dut.run("ethtool -L DEV combined 2")
    start(rig)
    flaps = rig.dut.read("carrier_down_count")
    with Socket(rig.dut, queue=1) as second:
        check_both(rig, joined(rig))
        check_sending(rig, second)
        ksft_in("in use", rig.dut.run("ethtool -L DEV combined 1", fail=False).stderr)
    wait_for("queue 1 to be free", lambda: not rig.dut.refusal("ethtool -L DEV combined 1"))
    # Only the change of channels has restarted the card.
    ksft_eq(int(rig.dut.read("carrier_down_count")), int(flaps) + 1)


if os.environ.get("DMA") == "swiotlb":
    skip_program("with bounce buffers a socket gets copies, which bounce.py checks")
main(
    [
        every_verdict,
        sends_with_no_program,
        chunks_survive_every_verdict,
        failed_redirect_leaks_no_page,
        invalid_frame_holds_up_no_other,
        goes_on_after_running_out_of_chunks,
        survives,
        reset_gives_every_frame_back,
        process_dies_with_frames_in_the_ring,
        card_is_unbound_under_a_socket,
        copies_when_a_frame_might_not_fit,
        mtu_stays_within_a_chunk,
        other_queues_and_the_link_run_on,
    ]
)
