#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# stress: dma
"""What a receive buffer costs a socket, and what it holds before the card has written to it."""

import fcntl
import os

from ksft import KsftNamedVariant, defer, ksft_eq, ksft_ge, ksft_lt, ksft_pr, ksft_variants
from rig import main, only_emulated, only_on, only_rust
from sockets import UDP, drain, fill
from traffic import frame, receive, tap


@ksft_variants(
    [
        KsftNamedVariant("mtu_1500", 1500, {100: 275}),
        KsftNamedVariant("mtu_9000", 9000, {100: 275, 1400: 100, 8972: 25}),
    ]
)
def default_socket_holds_as_much_as_with_c(rig, mtu, bursts):
    """The peer has the C driver, and each burst is more than a socket holds."""

    def held(source, sink, size, count):
        with sink.socket(*UDP) as sock:
            fill(source, sink, sock, size, count)
            return drain(sock)

    if mtu != 1500:
        defer(rig.set_mtu, 1500)
        rig.set_mtu(mtu)
    rig.ping(mtu)
    for size, count in bursts.items():
        ours, theirs = held(rig.peer, rig.dut, size, count), held(rig.dut, rig.peer, size, count)
        ksft_pr(f"{ours} datagrams of {size} bytes, and {theirs} with C")
        ksft_lt(theirs, count)
        ksft_ge(ours, theirs)


def dirty_free_pages():
    """Leave ones in the pages that the kernel will hand out next."""
    pipes = [os.pipe() for _ in range(4)]
    for _, writer in pipes:
        os.write(writer, b"\xff" * fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1 << 20))
    for ends in pipes:
        for end in ends:
            os.close(end)


def new_buffers_hold_no_old_memory(rig):
    """QEMU counts the check sequence in a frame's length, but does not write it."""
    only_emulated("reads what the card has not written")
    only_on("e1000")
    only_rust("shows what the page held")
    rig.dut.change("ethtool -K DEV rx-fcs on", "ethtool -K DEV rx-fcs off")
    rig.dut.ip("link set DEV down")
    dirty_free_pages()
    rig.dut.ip("link set DEV up")
    rig.ping()
    with tap(rig.dut) as near, tap(rig.peer) as far:
        trailers = set()
        # Each frame ends beyond all before it, so no buffer has been written that far.
        for size in range(300, 1500, 8):
            far.send(frame(rig.dut.mac, size))
            trailers.add(receive(near)[0][size:])
        ksft_eq(trailers, {bytes(4)})


main([default_socket_holds_as_much_as_with_c, new_buffers_hold_no_old_memory])
