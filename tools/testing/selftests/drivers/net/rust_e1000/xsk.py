# SPDX-License-Identifier: GPL-2.0
"""An AF_XDP socket, with its memory and its four rings."""

import ctypes
import errno
import json
import mmap
import os
import socket
import struct

from rig import wait_for
from syscalls import bpf

AF_XDP, SOL_XDP = 44, 283
MMAP_OFFSETS, RX_RING, TX_RING, UMEM_REG, FILL_RING, COMPLETION_RING, STATISTICS, OPTIONS = range(
    1, 9
)
ZEROCOPY, NEED_WAKEUP = 1 << 2, 1 << 3
UNALIGNED_CHUNKS = 1
BPF_MAP_UPDATE_ELEM, BPF_MAP_GET_FD_BY_ID = 2, 14
# Each ring can hold every chunk. The first half is for receiving, and the second for sending.
CHUNKS = 1024


class Ring:
    def __init__(self, sock, page, offsets, entry):
        self.entry = struct.Struct(entry)
        self.start = offsets[2]
        self.memory = mmap.mmap(sock.fileno(), self.start + CHUNKS * self.entry.size, offset=page)
        # Unlike struct, these are read and written in one access.
        words = (ctypes.c_uint32.from_buffer(self.memory, offsets[n]) for n in (0, 1, 3))
        self.producer, self.consumer, self.flags = words

    def place(self, index):
        return self.start + index % CHUNKS * self.entry.size

    def push(self, entries):
        index = self.producer.value
        for entry in entries:
            self.entry.pack_into(self.memory, self.place(index), *entry)
            index += 1
        self.producer.value = index

    def pop(self):
        indices = range(self.consumer.value, self.producer.value)
        entries = [self.entry.unpack_from(self.memory, self.place(index)) for index in indices]
        self.consumer.value = indices.stop
        return entries

    def close(self):
        del self.producer, self.consumer, self.flags
        self.memory.close()


class Socket:
    """A socket on one queue of a card, which has been given `chunks` to receive into."""

    def __init__(self, card, flags=ZEROCOPY, queue=0, chunks=CHUNKS // 2, **geometry):
        self.card, self.queue, self.size = card, queue, geometry.get("size", 2048)
        self.sock = socket.socket(AF_XDP, socket.SOCK_RAW)
        self.umem = mmap.mmap(-1, CHUNKS * self.size)
        start = ctypes.addressof(ctypes.c_char.from_buffer(self.umem))
        layout = self.size, geometry.get("headroom", 0), geometry.get("umem_flags", 0)
        area = struct.pack("QQIII4x", start, len(self.umem), *layout)
        self.sock.setsockopt(SOL_XDP, UMEM_REG, area)
        for ring in RX_RING, TX_RING, FILL_RING, COMPLETION_RING:
            self.sock.setsockopt(SOL_XDP, ring, CHUNKS)
        offsets = struct.iter_unpack("4Q", self.sock.getsockopt(SOL_XDP, MMAP_OFFSETS, 128))
        pages, entries = (0, 2 << 30, 4 << 30, 6 << 30), ("QII", "QII", "Q", "Q")
        self.rings = [Ring(self.sock, pages[n], at, entries[n]) for n, at in enumerate(offsets)]
        self.rx, self.tx, self.fill, self.completion = self.rings
        self.give(range(chunks))
        self.next_chunk = 0
        try:
            # The last socket's memory is given up by a work item.
            wait_for("the queue to be free", lambda: self.bind(flags))
        except OSError:
            self.close()
            raise

    def bind(self, flags):
        address = struct.pack("HHIII", AF_XDP, flags, int(self.card.read("ifindex")), self.queue, 0)
        if ctypes.CDLL(None, use_errno=True).bind(self.sock.fileno(), address, len(address)) == 0:
            return True
        if ctypes.get_errno() != errno.EBUSY:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return False

    def close(self):
        while self.rings:
            self.rings.pop().close()
        self.sock.close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def is_zero_copy(self):
        return bool(self.sock.getsockopt(SOL_XDP, OPTIONS) & 1)

    def join(self):
        """Enter the socket in the one map of the card's program."""
        link = json.loads(self.card.run("ip -json link show DEV").stdout)[0]
        shown = self.card.run(f"bpftool --json prog show id {link['xdp']['prog']['id']}")
        (number,) = json.loads(shown.stdout)["map_ids"]
        sockets = bpf(BPF_MAP_GET_FD_BY_ID, struct.pack("I", number))
        key, value = ctypes.c_uint32(self.queue), ctypes.c_uint32(self.sock.fileno())
        bpf(BPF_MAP_UPDATE_ELEM, struct.pack("IQQ", sockets, *map(ctypes.addressof, (key, value))))
        os.close(sockets)

    def give(self, chunks):
        self.fill.push((chunk * self.size,) for chunk in chunks)

    def needs_wakeup(self):
        return bool(self.fill.flags.value & 1)

    def wake(self):
        self.sock.send(b"", socket.MSG_DONTWAIT)

    def receive(self, count=1, give_back=True):
        """Wait for at least that many frames, and return all that have come."""
        frames = []

        def collect():
            entries = self.rx.pop()
            frames.extend(self.umem[address : address + size] for address, size, _ in entries)
            self.give(address // self.size for address, _, _ in entries if give_back)
            self.wake()
            return len(frames) >= count

        wait_for(f"{count} frames at the socket", collect, 0.01)
        return frames

    def send(self, frames):
        """Offer frames that each end with their chunk, and return their addresses."""
        entries = []
        for frame in frames:
            self.next_chunk = (self.next_chunk + 1) % (CHUNKS // 2)
            end = (CHUNKS - self.next_chunk) * self.size
            self.umem[end - len(frame) : end] = frame
            entries.append((end - len(frame), len(frame), 0))
        self.tx.push(entries)
        self.wake()
        return [address for address, _, _ in entries]

    def completed(self, count):
        """Wait until that many frames have come back, and return their addresses."""
        addresses = []

        def collect():
            self.wake()
            addresses.extend(address for (address,) in self.completion.pop())
            return len(addresses) >= count

        wait_for(f"{count} frames to be completed", collect, 0.01)
        return addresses
