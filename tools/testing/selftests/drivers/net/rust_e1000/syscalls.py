# SPDX-License-Identifier: GPL-2.0
"""What ip and ethtool do, for a thread whose allocations fail. A refusal is an OSError."""

import array
import contextlib
import ctypes
import os
import struct

import rtnl
from rtnl import RTM_DELLINK, RTM_GETLINK, RTM_NEWLINK, attr, parse

# The newer architectures share one table of system calls.
SYS_BPF = 321 if os.uname().machine == "x86_64" else 280
BPF_PROG_LOAD, BPF_PROG_GET_FD_BY_ID, BPF_PROG_TYPE_XDP = 5, 13, 6
# r0 = XDP_PASS; exit
PASS_ALL = struct.pack("<BBhiBBhi", 0xB7, 0, 0, 2, 0x95, 0, 0, 0)


class Link:
    """An interface of this namespace, which need not exist."""

    def __init__(self, name):
        self.name, self.rtnl = name, rtnl.Rtnl()
        self.sock = self.rtnl.sock
        self.sock.setblocking(False)

    def is_up(self):
        return self.rtnl.is_up(self.name)

    def set_mtu(self, mtu):
        self.rtnl.ioctl(rtnl.SIOCSIFMTU, self.name, struct.pack("i", mtu))

    def rings(self):
        return self.rtnl.rings(self.name)

    def set_rings(self, size):
        self.rtnl.set_rings(self.name, size, size)

    def request(self, kind, *attributes, flags=0, up=None):
        """Ask for no acknowledgment, which could be lost for want of memory after a success."""
        body = struct.pack("8xII", bool(up), up is not None)
        body += attr(rtnl.IFLA_IFNAME, self.name.encode(), b"\0") + b"".join(attributes)
        flags |= rtnl.NLM_F_REQUEST
        self.sock.send(struct.pack("IHH8x", 16 + len(body), kind, flags) + body)
        with contextlib.suppress(BlockingIOError):
            reply = self.sock.recv(1 << 14)
            kind, error = struct.unpack_from("4xH10xi", reply)
            if kind == rtnl.NLMSG_ERROR:
                raise OSError(-error, os.strerror(-error))
            return parse(reply[32:])

    def set_up(self, up):
        self.request(RTM_NEWLINK, up=up)

    def delete(self):
        self.request(RTM_DELLINK)

    def set_tunnel(self, local, remote, port):
        """Make a tunnel, or change it, and bring it up."""
        data = rtnl.settings(local=rtnl.address(local), remote=rtnl.address(remote), port=port)
        self.request(RTM_NEWLINK, rtnl.udptun(data), flags=rtnl.NLM_F_CREATE, up=True)

    def settings(self):
        return self.request(RTM_GETLINK)[rtnl.IFLA_LINKINFO]

    def set_xdp(self, fd):
        self.request(RTM_NEWLINK, rtnl.xdp(fd))

    def xdp_id(self):
        return rtnl.xdp_id_in(self.request(RTM_GETLINK))


def bpf(command, arguments):
    libc = ctypes.CDLL(None, use_errno=True)
    if (fd := libc.syscall(SYS_BPF, command, arguments, len(arguments))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


def load_xdp():
    """Load a program that passes every frame."""
    code, licence = array.array("B", PASS_ALL), array.array("B", b"GPL\0")
    addresses = code.buffer_info()[0], licence.buffer_info()[0]
    return bpf(BPF_PROG_LOAD, struct.pack("IIQQ", BPF_PROG_TYPE_XDP, 2, *addresses))


def program_exists(number):
    try:
        os.close(bpf(BPF_PROG_GET_FD_BY_ID, struct.pack("I", number)))
    except FileNotFoundError:
        return False
    return True
