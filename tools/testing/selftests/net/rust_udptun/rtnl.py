# SPDX-License-Identifier: GPL-2.0
"""rtnetlink and the interface ioctls, byte by byte.

This is for tests that make thousands of requests, or malformed ones: ip and ynl are too slow for
the first on an emulated debug kernel, and cannot make the second.
"""

# pylint: disable=missing-function-docstring

import array
import fcntl
import socket
import struct
import sys
from collections import namedtuple

RTM_NEWLINK, RTM_DELLINK, RTM_GETLINK, RTM_NEWADDR, RTM_NEWNEIGH = 16, 17, 18, 20, 28
NLM_F_REQUEST, NLM_F_ACK, NLM_F_REPLACE, NLM_F_EXCL, NLM_F_CREATE = 1, 4, 0x100, 0x200, 0x400
NLMSG_ERROR, NLMSGERR_ATTR_MSG = 2, 1
SOL_NETLINK, NETLINK_CAP_ACK, NETLINK_EXT_ACK = 270, 10, 11
NLA_F_NESTED, NLA_TYPE_MASK = 0x8000, 0x3FFF
RTMGRP_LINK = 1

IFLA_ADDRESS = 1
IFLA_IFNAME, IFLA_MTU, IFLA_LINKINFO, IFLA_STATS64, IFLA_NET_NS_FD = 3, 4, 18, 23, 28
IFLA_GSO_MAX_SEGS, IFLA_CARRIER_UP_COUNT = 40, 47
IFLA_INFO_KIND, IFLA_INFO_DATA = 1, 2
IFLA_XDP, IFLA_XDP_FD, IFLA_XDP_FLAGS, IFLA_XDP_PROG_ID, XDP_FLAGS_DRV_MODE = 43, 1, 3, 4, 4
IFA_LOCAL, NDA_DST, NDA_LLADDR, NUD_PERMANENT = 2, 1, 2, 0x80
IFF_UP, IFF_LOWER_UP = 1, 1 << 16

SIOCGIFFLAGS, SIOCGIFADDR, SIOCSIFMTU, SIOCETHTOOL = 0x8913, 0x8915, 0x8922, 0x8946
ETHTOOL_GRINGPARAM, ETHTOOL_SRINGPARAM = 0x10, 0x11
ETHTOOL_GCHANNELS, ETHTOOL_SCHANNELS = 0x3C, 0x3D
# The ethtool command that reads each offload. The next one sets it.
OFFLOADS = {"rx": 0x14, "tx": 0x16, "sg": 0x18, "tso": 0x1E, "gso": 0x23, "gro": 0x2B}

# The attributes of <linux/if_udptun.h>, in their order, with the size and byte order of each.
U8, U32, BE16, IPV4, IPV6 = (1, "big"), (4, sys.byteorder), (2, "big"), (4, "big"), (16, "big")
BE32, U64 = IPV4, (8, sys.byteorder)
# A prefix is given as bytes, and is empty for "any".
PREFIX, ANY = (None, None), b""
SETTINGS = {
    "local": IPV4,
    "local6": IPV6,
    "remote": IPV4,
    "remote6": IPV6,
    "port": BE16,
    "dstport": BE16,
    "link": U32,
    "ttl": U8,
    "ttl_inherit": U8,
    "tos": U8,
    "tos_inherit": U8,
    "df": U8,
    "fwmark": U32,
    "srcport_min": BE16,
    "srcport_max": BE16,
    "udp_csum": U8,
    "udp_zero_csum6_tx": U8,
    "udp_zero_csum6_rx": U8,
    "keepalive": U32,
    "roaming": U8,
    "roam_from": PREFIX,
    "ecn": U8,
    "key": BE32,
    "keyed": U8,
    "mode": U8,
    "timeout": U32,
    "external": U8,
    "label": BE32,
    "label_policy": U8,
}
# Those that only a reply has.
STATE = {"peer": IPV4, "peer6": IPV6, "peer_port": BE16, "last_heard": U64, "moves": U64}
NUMBERS = {name: number for number, name in enumerate(SETTINGS | STATE, 1)}

Link = namedtuple("Link", "index flags attrs")


def attr(kind, *parts):
    data = b"".join(parts)
    return struct.pack("HH", 4 + len(data), kind) + data + bytes(-len(data) % 4)


def u32(kind, value):
    return attr(kind, struct.pack("I", value))


def parse(data):
    attrs, at = {}, 0
    while at < len(data):
        size, kind = struct.unpack_from("HH", data, at)
        attrs[kind & NLA_TYPE_MASK] = data[at + 4 : at + size]
        at += size + -size % 4
    return attrs


def address(text):
    """Return an IP address as the number that settings() takes."""
    family = socket.AF_INET6 if ":" in text else socket.AF_INET
    return int.from_bytes(socket.inet_pton(family, text), "big")


def prefix(text, length):
    """Return a prefix as the bytes that settings() takes."""
    return address(text).to_bytes(16 if ":" in text else 4, "big") + bytes([length])


def encoded(name, value):
    return value if SETTINGS[name] == PREFIX else value.to_bytes(*SETTINGS[name])


def settings(**values):
    """Return the attributes of a tunnel."""
    return b"".join(attr(NUMBERS[name], encoded(name, value)) for name, value in values.items())


def link_info(kind, data):
    """Return the attribute that makes a request one about a link of that kind."""
    return attr(IFLA_LINKINFO, attr(IFLA_INFO_KIND, kind.encode()), attr(IFLA_INFO_DATA, data))


def udptun(data):
    return link_info("udptun", data)


def info_data(link):
    return parse(parse(link.attrs[IFLA_LINKINFO])[IFLA_INFO_DATA])


def values_of(link, layouts):
    """Return attributes of a tunnel. One that is not reported is zero, or None if a prefix."""
    data = info_data(link)
    return {
        name: int.from_bytes(data.get(NUMBERS[name], b""), order)
        if order
        else data.get(NUMBERS[name])
        for name, (_, order) in layouts.items()
    }


def settings_of(link):
    return values_of(link, SETTINGS)


def state_of(link):
    return values_of(link, STATE)


def link_in(message):
    return Link(*struct.unpack_from("4xiI", message), parse(message[16:]))


def mtu_of(link):
    return struct.unpack("I", link.attrs[IFLA_MTU])[0]


def xdp(fd):
    """Return the attribute that attaches a program in the driver, or with -1 detaches it."""
    words = attr(IFLA_XDP_FD, struct.pack("i", fd)), u32(IFLA_XDP_FLAGS, XDP_FLAGS_DRV_MODE)
    return attr(IFLA_XDP | NLA_F_NESTED, *words)


def xdp_id_in(attrs):
    """Return the number of a link's program, or 0."""
    return int.from_bytes(parse(attrs[IFLA_XDP]).get(IFLA_XDP_PROG_ID, b""), sys.byteorder)


class Rtnl:
    """Makes requests in the namespace that it was created in. A refusal is an OSError."""

    def __init__(self):
        self.sock = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        for option in NETLINK_CAP_ACK, NETLINK_EXT_ACK:
            self.sock.setsockopt(SOL_NETLINK, option, 1)
        self.inet = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)

    def close(self):
        self.sock.close()
        self.inet.close()

    def request(self, kind, flags, *parts):
        """Return the one reply. The text of a refusal is the kernel's message, if it gave one."""
        body = b"".join(parts)
        self.sock.send(struct.pack("IHH8x", 16 + len(body), kind, NLM_F_REQUEST | flags) + body)
        reply = self.sock.recv(8192)
        kind, error = struct.unpack_from("4xH10xi", reply)
        if kind == NLMSG_ERROR and error:
            raise OSError(-error, parse(reply[36:]).get(NLMSGERR_ATTR_MSG, b"")[:-1].decode())
        return reply[16:]

    def _link(self, kind, flags, name, attrs=(), up=None, index=0):
        header = struct.pack("4xiII", index, IFF_UP * bool(up), IFF_UP * (up is not None))
        return self.request(kind, flags, header, attr(IFLA_IFNAME, name.encode(), b"\0"), *attrs)

    def add(self, name, *attrs, up=None, index=0):
        self._link(RTM_NEWLINK, NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL, name, attrs, up, index)

    def set(self, name, *attrs, up=None):
        self._link(RTM_NEWLINK, NLM_F_ACK, name, attrs, up)

    def delete(self, name):
        self._link(RTM_DELLINK, NLM_F_ACK, name)

    def get(self, name):
        return link_in(self._link(RTM_GETLINK, 0, name))

    def _replace(self, kind, *parts):
        self.request(kind, NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE, *parts)

    def add_address(self, index, ipv4, length):
        header = struct.pack("BB2xI", socket.AF_INET, length, index)
        self._replace(RTM_NEWADDR, header, attr(IFA_LOCAL, socket.inet_aton(ipv4)))

    def add_neighbour(self, index, ipv4, mac):
        self._replace(
            RTM_NEWNEIGH,
            struct.pack("B3xiH2x", socket.AF_INET, index, NUD_PERMANENT),
            attr(NDA_DST, socket.inet_aton(ipv4)),
            attr(NDA_LLADDR, bytes.fromhex(mac.replace(":", ""))),
        )

    def ioctl(self, command, name, data=b""):
        """Return what follows the name in the `struct ifreq`."""
        return fcntl.ioctl(self.inet, command, struct.pack("16s24s", name.encode(), data))[16:]

    def is_up(self, name):
        return bool(struct.unpack_from("H", self.ioctl(SIOCGIFFLAGS, name))[0] & IFF_UP)

    def ethtool(self, name, *words):
        """Pass a structure of 32-bit words, of which the first is the command, and return it."""
        data = array.array("I", words)
        self.ioctl(SIOCETHTOOL, name, struct.pack("P", data.buffer_info()[0]))
        return data

    def rings(self, name):
        """Return the sizes of the receive and the transmit ring."""
        words = self.ethtool(name, ETHTOOL_GRINGPARAM, *[0] * 8)
        return words[5], words[8]

    def set_rings(self, name, rx, tx):
        self.ethtool(name, ETHTOOL_SRINGPARAM, 0, 0, 0, 0, rx, 0, 0, tx)

    def channels(self, name):
        """Return the number of queues."""
        return self.ethtool(name, ETHTOOL_GCHANNELS, *[0] * 8)[8]

    def set_channels(self, name, count):
        self.ethtool(
            name, ETHTOOL_SCHANNELS, *self.ethtool(name, ETHTOOL_GCHANNELS, *[0] * 8)[1:8], count
        )

    def offload(self, name, offload):
        return bool(self.ethtool(name, OFFLOADS[offload], 0)[1])

    def set_offload(self, name, offload, on):
        self.ethtool(name, OFFLOADS[offload] + 1, on)
