# SPDX-License-Identifier: GPL-2.0
"""Building and reading IP packets."""

# pylint: disable=missing-function-docstring

import socket
import struct
from collections import namedtuple

ETH_P_ALL, ETH_P_TEB = 3, 0x6558
ETHERTYPE = {4: 0x0800, 6: 0x86DD}
NOT_ECT, ECT1, ECT0, CE = range(4)

Packet = namedtuple("Packet", "version src dst dsfield ttl df proto payload label")
Udp = namedtuple("Udp", "sport dport checksum payload")


def family(addr):
    return socket.AF_INET6 if ":" in addr else socket.AF_INET


def packed(addr):
    return socket.inet_pton(family(addr), addr)


def checksum(data):
    data += bytes(len(data) % 2)
    return struct.pack("!H", 0xFFFF - (int.from_bytes(data, "big") - 1) % 0xFFFF - 1)


def pseudo_header(src, dst, proto, length):
    """Return bytes that have the same sum as the pseudo-header."""
    return packed(src) + packed(dst) + struct.pack("!HH", proto, length)


def ip_packet(src, dst, proto, segment, checksum_at, dsfield=0):
    """Wrap a TCP or UDP segment, and fill in its checksum."""
    ends = packed(src) + packed(dst)
    total = checksum(pseudo_header(src, dst, proto, len(segment)) + segment)
    segment = segment[:checksum_at] + total + segment[checksum_at + 2 :]
    if ":" in src:
        first = 6 << 28 | dsfield << 20
        return struct.pack("!IHBB", first, len(segment), proto, 64) + ends + segment
    start = struct.pack("!BBHHHBB", 0x45, dsfield, 20 + len(segment), 0, 0x4000, 64, proto)
    return start + checksum(start + ends) + ends + segment


def udp_packet(src, dst, port, data, dsfield=0, sport=None):
    header = struct.pack("!HHHH", sport or port, port, 8 + len(data), 0)
    return ip_packet(src, dst, socket.IPPROTO_UDP, header + data, 6, dsfield)


def tcp_packet(src, dst, seq, data):
    header = struct.pack("!HHIIBBHHH", 9, 9, seq, 1, 0x50, 0x10, 1000, 0, 0)
    return ip_packet(src, dst, socket.IPPROTO_TCP, header + data, 16)


def frame(src, dst, packet):
    return (
        bytes.fromhex((dst + src).replace(":", ""))
        + ETHERTYPE[packet[0] >> 4].to_bytes(2, "big")
        + packet
    )


def gre(key, payload=b"", protocol=None, **options):
    """Put a GRE header before a payload. The options are `checksum` and `sequence`."""
    if protocol is None:
        protocol = ETHERTYPE[payload[0] >> 4] if payload else 0
    flags = 0x2000 | 0x8000 * ("checksum" in options) | 0x1000 * ("sequence" in options)
    start, rest = struct.pack("!HH", flags, protocol), key.to_bytes(4, "big")
    if "sequence" in options:
        rest += options["sequence"].to_bytes(4, "big")
    if "checksum" in options:
        start += checksum(start + rest + payload) + bytes(2)
    return start + rest + payload


def parse_ip(data):
    if data[0] >> 4 == 4:
        src, dst = (socket.inet_ntop(socket.AF_INET, data[at : at + 4]) for at in (12, 16))
        return Packet(4, src, dst, data[1], data[8], bool(data[6] & 0x40), data[9], data[20:], 0)
    src, dst = (socket.inet_ntop(socket.AF_INET6, data[at : at + 16]) for at in (8, 24))
    dsfield, label = divmod(int.from_bytes(data[:4], "big") % 2**28, 2**20)
    return Packet(6, src, dst, dsfield, data[7], None, data[6], data[40:], label)


def parse_udp(data):
    sport, dport, _, total = struct.unpack("!HHHH", data[:8])
    return Udp(sport, dport, total, data[8:])
