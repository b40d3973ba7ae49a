#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Every way of running the poll keeps the interrupts coming afterwards."""

import re
import socket
import struct
from pathlib import Path

from ksft import KsftSkipEx, defer, ksft_eq
from rig import IMC, IMS, ITR, PATIENCE, main, only_on, only_rust, override, wait_for, write
from traffic import Traffic, frame, receive, tap

TX_DONE, RX_DONE = 1 << 0, 1 << 7
SO_BUSY_POLL = 46
NET_RX_SOFTIRQ = 3


def unmasked(rig):
    wait_for("the interrupts to be unmasked", lambda: rig.dut.register(IMS))


def busy_polled():
    names, values = (line.split() for line in Path("/proc/net/netstat").read_text().split("\n")[:2])
    return int(values[names.index("BusyPollRxPackets")])


def busy_polling(rig):
    """With the interrupts masked behind the driver's back, only the socket's own poll receives."""
    udp = (socket.AF_INET, socket.SOCK_DGRAM)
    with rig.dut.socket(*udp) as near, rig.peer.socket(*udp) as far:
        near.setsockopt(socket.SOL_SOCKET, SO_BUSY_POLL, 100_000)
        near.bind((rig.dut.v4, 0))
        far.bind((rig.peer.v4, 0))
        near.connect(far.getsockname())
        before = busy_polled()

        def polls():
            rig.dut.register(IMC, 0xFFFFFFFF)
            far.sendto(b"data", near.getsockname())
            ksft_eq(near.recv(10), b"data")
            return busy_polled() > before

        # Python's own timeout waits in poll(2), which does not poll the card.
        near.settimeout(None)
        near.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", PATIENCE, 0))
        wait_for("a packet to be received by busy polling", polls)
    unmasked(rig)


def deferred_and_threaded(rig):
    with Traffic(rig) as traffic:
        override(rig.dut.sysfs("gro_flush_timeout"), 1_000_000)
        override(rig.dut.sysfs("napi_defer_hard_irqs"), 3)
        traffic.flows()
        override(rig.dut.sysfs("threaded"), 1)
        traffic.flows()
    unmasked(rig)
    rig.ping()


def light_load_gets_the_shortest_gap(rig):
    only_on("e1000")
    only_rust("has its own moderation")
    with Traffic(rig) as traffic:
        traffic.flows()

    def settles():
        rig.ping()
        return rig.dut.register(ITR) == 50_000 // 256

    wait_for("the gap to fall to 50 microseconds", settles, 0)


def a_dialogue_needs_no_transmit_interrupt(rig):
    """When it ends, a timer frees what is sent, and the interrupt comes back."""
    only_on("e1000")
    only_rust("always has that interrupt")
    rig.reset()
    inflight = "queues/tx-0/byte_queue_limits/inflight"
    with tap(rig.dut) as near, tap(rig.peer) as far:

        def is_masked():
            far.send(frame(rig.dut.mac))
            receive(near)
            return rig.dut.register(IMS) & (TX_DONE | RX_DONE) == RX_DONE

        def is_back():
            near.send(frame(rig.peer.mac))
            receive(far)
            wait_for("the packet to be freed", lambda: rig.dut.read(inflight) == "0", 0)
            return rig.dut.register(IMS) & TX_DONE

        wait_for("the interrupt to be masked", is_masked, 0)
        wait_for("the interrupt to be unmasked", is_back, 0)


def a_timer_polls_for_an_unanswered_packet(rig):
    """The driver's watchdog would free it too, seconds later, so see who asks for the poll."""
    only_on("e1000")
    only_rust("always has that interrupt")
    tracer = Path("/sys/kernel/tracing/instances/tx_timer")
    if not tracer.parent.is_dir():
        raise KsftSkipEx("needs tracefs")
    rig.reset()
    tracer.mkdir()
    defer(tracer.rmdir)
    write(tracer / "tracing_on", 0)
    for event in "timer/hrtimer_expire_entry", "timer/hrtimer_expire_exit", "irq/softirq_raise":
        write(tracer / "events" / event / "enable", 1)
    by_a_timer = rf"hrtimer_expire_entry.*\n.*raise: vec={NET_RX_SOFTIRQ} .*\n.*hrtimer_expire_exit"
    inflight = "queues/tx-0/byte_queue_limits/inflight"

    with tap(rig.dut) as near, tap(rig.peer) as far:

        def timer_polls():
            far.send(frame(rig.dut.mac))
            receive(near)
            if rig.dut.register(IMS) & (TX_DONE | RX_DONE) != RX_DONE:
                return False
            write(tracer / "tracing_on", 1)
            near.send(frame(rig.peer.mac))
            wait_for("the packet to be freed", lambda: rig.dut.read(inflight) == "0", 0)
            write(tracer / "tracing_on", 0)
            receive(far)
            traces = (path.read_text() for path in tracer.glob("per_cpu/*/trace"))
            return any(re.search(by_a_timer, trace) for trace in traces)

        wait_for("a timer to schedule the poll", timer_polls, 0)


main(
    [
        busy_polling,
        deferred_and_threaded,
        light_load_gets_the_shortest_gap,
        a_dialogue_needs_no_transmit_interrupt,
        a_timer_polls_for_an_unanswered_packet,
    ]
)
