#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# append: ipv6.disable=1
"""The tunnel on a kernel that has IPv6 but was booted without it."""

# pylint: disable=missing-function-docstring

import socket
from pathlib import Path

import rig
import wire
from ksft import KsftSkipEx, ksft_eq, ksft_in
from rig import INNER_A, INNER_B, OUTER_A, OUTER_B, PORT


def namespace():
    if Path("/proc/sys/net/ipv6").exists():
        raise KsftSkipEx("needs ipv6.disable=1")
    return rig.Namespace(quiet=False)


def test_carries_ipv4():
    a, b = namespace(), namespace()
    a.ip(f"link add eth0 type veth peer name eth0 netns {b.path}")
    for ns, outer, inner, words in (
        (b, OUTER_B, INNER_B, "roaming from any"),
        (a, OUTER_A, INNER_A, f"remote {OUTER_B[4]}"),
    ):
        ns.ip(
            f"addr add {outer[4]}/24 dev eth0",
            "link set eth0 up",
            f"link add t0 up type udptun port {PORT} {words}",
            f"addr add {inner[4]}/24 dev t0",
        )
    rig.carries(a, b, [4])


def test_ipv6_peer_is_refused():
    error = namespace().ip_errors(f"link add t0 type udptun port {PORT} remote {OUTER_B[6]}")[0]
    ksft_in("disabled", error or "")


def test_no_error_is_sent_about_ipv6():
    """A packet socket can still send it, but ICMPv6 has not been set up."""
    ns = namespace()
    ns.ip(f"link add t0 up type udptun port {PORT} roaming from any")
    packet = wire.udp_packet(INNER_A[6], INNER_B[6], 9, b"x")
    ns.socket(socket.AF_PACKET).sendto(packet, ("t0", wire.ETHERTYPE[6]))
    ksft_eq(ns.counters()["tx_carrier"], 1)


if __name__ == "__main__":
    rig.main(globals())
