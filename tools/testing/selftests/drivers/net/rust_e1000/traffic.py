# SPDX-License-Identifier: GPL-2.0
"""Traffic whose every byte is checked: raw frames, and TCP in the background."""

import contextlib
import itertools
import random
import socket
import struct
import threading

from ksft import ksft_eq
from rig import wait_for

NOISE = random.Random(1).randbytes(1 << 17)
# A prime, so that data out of place never matches by accident.
PERIOD = 65521
STREAM = NOISE[:PERIOD] * 2

ETH_P_ALL, ETH_P_8021Q, ETH_P_LOCAL = 3, 0x8100, 0x88B5
SOL_PACKET, PACKET_ADD_MEMBERSHIP, PACKET_AUXDATA, PACKET_IGNORE_OUTGOING = 263, 1, 8, 23
SO_SNDBUFFORCE, SO_RCVBUFFORCE, SO_MEMINFO = 32, 33, 55

serials = itertools.count(random.getrandbits(31))


def octets(mac):
    return bytes.fromhex(mac.replace(":", ""))


def frame(destination, size=60, tci=None):
    """Make a frame unlike any other, so that a straggler is never taken for it."""
    tag = b"" if tci is None else struct.pack("!HH", ETH_P_8021Q, tci)
    head = octets(destination) + octets("00:00:5e:00:53:ff") + tag
    return (head + struct.pack("!HI", ETH_P_LOCAL, next(serials)) + NOISE[:size])[:size]


def roomy(sock):
    for option in (SO_SNDBUFFORCE, SO_RCVBUFFORCE):
        sock.setsockopt(socket.SOL_SOCKET, option, 8 << 20)
    return sock


def tap(card):
    """Open a packet socket that sees what the card receives, and changes no filter."""
    sock = roomy(card.socket(socket.AF_PACKET, socket.SOCK_RAW))
    sock.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
    sock.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
    sock.bind((card.name, ETH_P_ALL))
    return sock


def receive(sock):
    """Return the next frame that frame() made, and its VLAN tag, which the stack takes out."""
    while True:
        data, control, _, _ = sock.recvmsg(1 << 15, 64)
        if data[12:14] == struct.pack("!H", ETH_P_LOCAL):
            status, tci = struct.unpack("I12xH2x", control[0][2])
            return data, tci if status & 1 << 4 else None


def memory_charged(rig, sent):
    """Return what a frame from the peer costs the socket that holds it."""
    with tap(rig.peer) as far, rig.dut.socket(socket.AF_PACKET, socket.SOCK_RAW) as near:
        near.bind((rig.dut.name, ETH_P_LOCAL))
        far.send(sent)
        ksft_eq(near.recv(2048, socket.MSG_PEEK)[12:], sent[12:])
        return struct.unpack_from("I", near.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 36))[0]


def connect(rig, addresses=None):
    """Return the two ends of a TCP connection: ours and the peer's."""
    near_address, far_address = addresses or (rig.dut.v4, rig.peer.v4)
    family = socket.AF_INET6 if ":" in far_address else socket.AF_INET
    with rig.peer.socket(family) as listener:
        listener.bind((far_address, 0))
        listener.listen()
        near = rig.dut.socket(family)
        near.bind((near_address, 0))
        near.connect(listener.getsockname())
        far = listener.accept()[0]
    far.settimeout(near.gettimeout())
    return near, far


class Traffic:
    """A TCP stream in each direction, for as long as the `with` block lasts."""

    def __init__(self, rig, addresses=None):
        self.rig = rig
        self.ends = connect(rig, addresses)
        self.received = [0, 0]
        self.wrong = []
        self.damaged_before = self.damaged()
        self.threads = [
            threading.Thread(target=job, args=(side,), daemon=True)
            for job in (self.send, self.check)
            for side in (0, 1)
        ]

    def damaged(self):
        return self.rig.dut.damaged(), self.rig.peer.damaged()

    def send(self, side):
        with contextlib.suppress(OSError):
            while True:
                self.ends[side].sendall(STREAM[:PERIOD])

    def check(self, side):
        with contextlib.suppress(OSError):
            while data := self.ends[side].recv(PERIOD):
                if not STREAM.startswith(data, self.received[side] % PERIOD):
                    self.wrong.append((side, self.received[side]))
                self.received[side] += len(data)

    def flows(self, amount=300_000):
        """Wait until more has arrived at each end than its socket could have been holding."""
        goals = [count + amount for count in self.received]
        wait_for("TCP from the peer", lambda: self.received[0] >= goals[0])
        wait_for("TCP to the peer", lambda: self.received[1] >= goals[1])

    def __enter__(self):
        for end in self.ends:
            end.settimeout(None)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            for option in (SO_SNDBUFFORCE, SO_RCVBUFFORCE):
                end.setsockopt(socket.SOL_SOCKET, option, 1 << 17)
        for thread in self.threads:
            thread.start()
        self.flows()
        return self

    def __exit__(self, *exception):
        for end in self.ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        for thread in self.threads:
            thread.join()
        for end in self.ends:
            end.close()
        ksft_eq(self.wrong[:5], [], "wrong data at (end, offset)")
        ksft_eq(self.damaged(), self.damaged_before, "damaged packets (here, at the peer)")
