#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Checksums through a NAT that gets the packet before any device has computed them."""

# pylint: disable=missing-function-docstring

import itertools
import socket

import rig
import rtnl
import wire
from ksft import KsftNamedVariant, ksft_eq, ksft_variants
from rig import FAR_B, FAR_ROUTER, INNER_A, INNER_B, OUTER, OUTER_A, PORT, tunnel, wait_for

# A's port chooses the NAT. Each is given with the port that it translates that to.
NATS = {
    "conntrack": (7001, 40001),
    "payload": (7003, 40003),
    "act_nat": (7004, 7004),
    "flowtable": (7002, 40002),
}
# What is long gets past the forward hook only in the flowtable.
RULES = f"""
    table inet nat {{
        flowtable fast {{
            hook ingress priority filter
            devices = {{ eth0, eth1 }}
        }}
        chain through {{
            type filter hook forward priority filter
            udp sport 7002 meta length > 300 drop
            meta l4proto udp ct original proto-src 7002 flow add @fast
        }}
        chain stateful {{
            type nat hook postrouting priority srcnat
            udp sport 7001 masquerade to :40001
            udp sport 7002 masquerade to :40002
        }}
        chain stateless {{
            type filter hook postrouting priority 300
            udp sport 7003 ip saddr set {FAR_ROUTER[4]} udp sport set 40003
            udp sport 7003 ip6 saddr set {FAR_ROUTER[6]} udp sport set 40003
        }}
    }}"""
ACT_NAT = f"""qdisc add dev eth1 clsact
    filter add dev eth1 egress protocol ip matchall action nat egress {OUTER_A[4]} {FAR_ROUTER[4]}
"""


@ksft_variants(OUTER)
def test_only_the_outer_checksum_is_left(outer):
    """Every NAT can mend that, on any kernel. veth shows a packet as the tunnel left it."""
    a, b, _ = rig.one_sided(outer)
    capture = rig.Capture(b)

    def pseudo_header(packet):
        return wire.pseudo_header(packet.src, packet.dst, packet.proto, len(packet.payload))

    for version in 4, 6:
        a.udp_to(INNER_B[version]).send(b"datagram")
        tcp = a.socket(wire.family(INNER_B[version]), socket.SOCK_STREAM)
        tcp.setblocking(False)
        tcp.connect_ex((INNER_B[version], 9))
        tcp.close()
    for _ in range(4):
        packet, udp = capture.next()
        inner = wire.parse_ip(udp.payload)
        ksft_eq(wire.checksum(pseudo_header(inner) + inner.payload), bytes(2), "inner")
        ksft_eq(
            udp.checksum ^ 0xFFFF,
            int.from_bytes(wire.checksum(pseudo_header(packet)), "big"),
            "outer",
        )


@ksft_variants(
    [
        KsftNamedVariant("over_ipv4", 4, list(NATS)),
        KsftNamedVariant("over_ipv6", 6, ["conntrack", "payload", "flowtable"]),
    ]
)
def test_nats(outer, nats):
    """Segments that were cut before the NAT, and GSO with no outer checksum, need a mended NAT."""
    a, router, b = rig.routed(
        tunnel(f"remote {FAR_B[outer]} dstport {PORT} udp6zerocsumrx", INNER_A),
        in_b=tunnel("roaming from any udp6zerocsumrx", INNER_B),
    )
    router.run("nft -f -", RULES)
    if "act_nat" in nats:
        router.run("tc -batch -", ACT_NAT)
    # Have the checksums computed after the translation, and checked, as on a real link.
    near, far = a.rtnl(), b.rtnl()
    router.rtnl().set_offload("eth1", "tx", False)
    far.set_offload("eth0", "rx", False)
    inbox, sender = b.udp(INNER_B[4], 9), a.udp_to(INNER_B[4])

    def configure(port, checksum):
        values = rtnl.settings(port=port, udp_csum=checksum, udp_zero_csum6_tx=not checksum)
        near.set("t0", rtnl.udptun(values))

    def arrivals(count):
        datagrams, arrived, errors = [bytes(500)] * count, [], b.checksum_errors()
        rig.send_train(sender, datagrams)

        def all_came():
            while rig.readable(inbox):
                arrived.append(inbox.recv(1000))
            return len(arrived) + b.checksum_errors() - errors >= count

        wait_for(all_came, "the datagrams")
        return arrived.count(datagrams[0])

    for nat in nats:
        port, translated = NATS[nat]
        configure(port, True)
        if nat == "flowtable":
            for _ in range(2):
                rig.echo(a, b, INNER_B[4])
        for checksum, (shape, count, limit) in itertools.product(
            (True, False), (("single", 1, 100), ("GSO", 4, 100), ("cut", 4, 1))
        ):
            configure(port, checksum)
            near.set("eth0", rtnl.u32(rtnl.IFLA_GSO_MAX_SEGS, limit))
            ksft_eq(arrivals(count), count, f"{nat}, {shape}, {checksum=}")
        seen = rtnl.state_of(far.get("t0"))
        peer = seen["peer"] or seen["peer6"], seen["peer_port"]
        ksft_eq(peer, (rtnl.address(FAR_ROUTER[outer]), translated), nat)


if __name__ == "__main__":
    rig.main(globals())
