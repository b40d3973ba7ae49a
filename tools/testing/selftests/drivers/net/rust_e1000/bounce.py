#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# dma: swiotlb
# append: swiotlb=2048,force
"""Every buffer is bounced, and there are so few bounce buffers that a test can use them up."""

import contextlib
import errno
from pathlib import Path

from ksft import defer, ksft_eq, ksft_in, ksft_raises
from rig import DRIVER, MAX_MTU, bounce_slots, main, only_emulated, only_rust, wait_for
from sockets import UDP, unread_socket_holds_no_mappings
from traffic import Traffic, frame, receive, tap
from xsk import Socket

XDP_TX = 3


def frames_cross_xdp(rig):
    """A buffer is no longer mapped when the program sends it back."""
    only_rust("has no native XDP")
    defer(rig.reset)
    program = Path(__file__).with_name("obey.bpf.o")
    rig.dut.run(f"ip link set DEV xdpdrv obj {program} program whole")
    rig.ping(1500)
    sent = bytearray(frame("ff:ff:ff:ff:ff:ff", 1514))
    sent[18:21] = XDP_TX, 0, 0
    with tap(rig.peer) as far:
        far.send(sent)
        ksft_eq(receive(far)[0][12:], sent[12:])


def xsk_gets_copies(rig):
    """Without them, a socket's memory would hold bounce buffers for as long as it liked."""
    only_rust("has no AF_XDP without a copy")
    with ksft_raises(OSError) as raised:
        Socket(rig.dut)
    ksft_eq(raised.exception.errno, errno.EOPNOTSUPP)
    sent = frame(rig.peer.mac, 1514)
    with Socket(rig.dut, 0) as sock, tap(rig.peer) as far:
        ksft_eq(sock.is_zero_copy(), False)
        sock.send([sent])
        ksft_eq(receive(far)[0], sent)


def no_mappings(rig):
    """The peer's receive ring takes nearly all of the bounce buffers."""
    only_emulated("binds the peer to our driver")

    def dropped():
        return int(rig.dut.read("statistics/tx_dropped"))

    def resize_peer(size):
        rig.peer.ip("link set DEV down")
        rig.peer.run(f"ethtool -G DEV rx {size}")
        rig.peer.ip("link set DEV up")

    only_rust("logs backtraces, and frees before it allocates")
    # Both cards run short, and the C driver's error paths are not under test.
    defer(rig.reset)
    defer(rig.reset_peer)
    rig.peer.bind(DRIVER)
    rig.peer.configure()
    rig.set_mtu(MAX_MTU)
    rig.ping(MAX_MTU)
    with Traffic(rig) as traffic, rig.dut.socket(*UDP) as sock:
        # Each buffer takes one slot, and our own ring has 255.
        resize_peer(bounce_slots("nslabs") - 256 - 8)
        refusal = rig.dut.run("ethtool -G DEV rx 4096", fail=False)
        ksft_in("Cannot allocate memory", refusal.stderr)
        ksft_eq(rig.dut.query("-g")["rx"], 256)

        goal = dropped() + 30
        sock.setblocking(False)

        def has_dropped_enough():
            with contextlib.suppress(OSError):
                sock.sendto(bytes(60000), (rig.peer.v4, 9))
            return dropped() >= goal

        wait_for("mappings to fail", has_dropped_enough, 0)
        resize_peer(256)
        traffic.flows()
    rig.peer.unbind()
    rig.dut.ip("link set DEV down")
    ksft_eq(bounce_slots("used"), 0)


main([unread_socket_holds_no_mappings, frames_cross_xdp, xsk_gets_copies, no_mappings])
