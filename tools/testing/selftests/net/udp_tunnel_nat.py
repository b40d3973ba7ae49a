#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A UDP tunnel's outer checksum through each kind of NAT.

    sender, with vxlan --- router, with the NAT --- receiver

veth lets a datagram reach the NAT with its inner checksum still to be computed. The router's way
out has no offloads, so the receiver sees what would be on a wire.
"""

import socket
import struct
import sys
from types import SimpleNamespace

from lib.py import (
    KsftNamedVariant,
    NetNS,
    NetNSEnter,
    cmd,
    ksft_eq,
    ksft_exit,
    ksft_run,
    ksft_variants,
)

SENDER = {4: "192.0.2.1", 6: "2001:db8::1"}
GATEWAY = {4: "192.0.2.2", 6: "2001:db8::2"}
PUBLIC = {4: "203.0.113.1", 6: "2001:db8:2::1"}
RECEIVER = {4: "203.0.113.2", 6: "2001:db8:2::2"}
FAMILY = {4: socket.AF_INET, 6: socket.AF_INET6}
INNER = ("198.51.100.1", 9)
UDP_SEGMENT = 103
PAYLOAD = b"payload!" * 64

# The tunnel's destination port chooses the NAT. Each has four, from this one up.
NATS = {"conntrack": 7010, "flowtable": 7020, "payload": 7030, "act_nat": 7040}
# All but act_nat make this the source port.
NEW_PORT = 1234
# Of the flowtable's datagrams, the long ones arrive only if they do go through it.
RULES = f"""
    table inet nat {{
        flowtable fast {{
            hook ingress priority filter
            devices = {{ lan, wan }}
        }}
        chain through {{
            type filter hook forward priority filter
            udp dport 7020-7023 meta length > 300 drop
            udp dport 7020-7023 flow add @fast
        }}
        chain stateful {{
            type nat hook postrouting priority srcnat
            udp dport 7010-7023 masquerade to :{NEW_PORT}
        }}
        chain stateless {{
            type filter hook postrouting priority 300
            udp dport 7030-7033 ip saddr set {PUBLIC[4]} udp sport set {NEW_PORT}
            udp dport 7030-7033 ip6 saddr set {PUBLIC[6]} udp sport set {NEW_PORT}
        }}
    }}"""


def run(ns, command):
    """Run a command in a namespace. On a slow machine, loading its modules can take long."""
    with NetNSEnter(ns):
        cmd(command, timeout=180)


def switch_on(ns, name):
    """Set one of a namespace's sysctls to 1."""
    with NetNSEnter(ns), open(f"/proc/sys/net/{name}", "w", encoding="ascii") as sysctl:
        sysctl.write("1")


def set_up(net):
    """Join the three namespaces, and give the router its NATs."""
    run(net.router, f"ip link add lan type veth peer name eth0 netns {net.sender}")
    run(net.router, f"ip link add wan type veth peer name eth0 netns {net.receiver}")
    for ns, dev, addresses in (
        (net.sender, "eth0", SENDER),
        (net.router, "lan", GATEWAY),
        (net.router, "wan", PUBLIC),
        (net.receiver, "eth0", RECEIVER),
    ):
        run(ns, f"ip addr add {addresses[4]}/24 dev {dev}")
        run(ns, f"ip addr add {addresses[6]}/64 dev {dev} nodad")
        run(ns, f"ip link set {dev} up")
    for gateway in GATEWAY.values():
        run(net.sender, f"ip route add default via {gateway}")

    # The tunnels are to send nothing unasked, since each NAT has only one port to give.
    switch_on(net.sender, "ipv6/conf/default/disable_ipv6")

    run(net.router, "ethtool -K wan tx off")
    switch_on(net.router, "ipv4/ip_forward")
    switch_on(net.router, "ipv6/conf/all/forwarding")
    run(net.router, ["nft", RULES])
    run(net.router, "tc qdisc add dev wan clsact")
    action = f"action nat egress {SENDER[4]} {PUBLIC[4]}"
    run(net.router, f"tc filter add dev wan egress protocol ip matchall {action}")


def receive(sock, port, payload):
    """Wait for a datagram for `port` that ends in `payload`. A raw socket gets even a corrupt one.

    Return its source address, whether its source port is new, and what its checksum is.
    """
    while True:
        data, (source, *_) = sock.recvfrom(2000)
        version = 4 if sock.family == socket.AF_INET else 6
        udp = data[20:] if version == 4 else data
        source_port, to_port, _, checksum = struct.unpack_from("!4H", udp)
        if to_port == port and udp.endswith(payload):
            break
    covered = b"".join(socket.inet_pton(sock.family, end) for end in (source, RECEIVER[version]))
    covered += struct.pack("!2H", socket.IPPROTO_UDP, len(udp)) + udp
    is_right = int.from_bytes(covered, "big") % 0xFFFF == 0
    verdict = "none" if not checksum else "right" if is_right else "wrong"
    return source, source_port == NEW_PORT, verdict


@ksft_variants(
    [
        KsftNamedVariant(f"{nat}_ipv{version}_{word}", nat, version, word == "csum")
        for nat in NATS
        for version in ([4] if nat == "act_nat" else [4, 6])
        for word in ("csum", "nocsum")
    ]
)
def outer_checksum(net, nat, version, has_checksum):
    """It must be right, or stay absent, in a lone datagram and in each segment of a GSO packet."""
    port = NATS[nat] + 2 * (version == 6) + has_checksum
    dev, words = f"vx{port}", "udpcsum" if has_checksum else "noudpcsum udp6zerocsumtx"
    words += f" remote {RECEIVER[version]} dstport {port}"
    run(net.sender, f"ip link add {dev} up arp off type vxlan id 1 {words}")
    with NetNSEnter(net.sender):
        inner = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    with NetNSEnter(net.receiver):
        wire = socket.socket(FAMILY[version], socket.SOCK_RAW, socket.IPPROTO_UDP)

    with inner, wire:
        inner.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, dev.encode())
        wire.settimeout(20)
        # The second datagram puts the connection into the flowtable.
        for _ in range(2):
            inner.sendto(b"greeting", INNER)
            receive(wire, port, b"greeting")

        expected = PUBLIC[version], nat != "act_nat", "right" if has_checksum else "none"
        size = [(socket.SOL_UDP, UDP_SEGMENT, len(PAYLOAD).to_bytes(2, sys.byteorder))]
        for count in 1, 3:
            inner.sendmsg([PAYLOAD * count], size, 0, INNER)
            seen = {receive(wire, port, PAYLOAD) for _ in range(count)}
            ksft_eq(seen, {expected}, f"{count} at once")


def main():
    """Run every case in one network."""
    with NetNS() as sender, NetNS() as router, NetNS() as receiver:
        net = SimpleNamespace(sender=sender, router=router, receiver=receiver)
        set_up(net)
        ksft_run([outer_checksum], args=(net,))
    ksft_exit()


if __name__ == "__main__":
    main()
