#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# guests: rust_udptun
"""The stacked sample device, and through it the lower device and the editing of packets.

a: tag (rust_tag) on low ==== low beneath tag (the kernel's vlan) :b
"""

import contextlib
import errno
import itertools
import json
import os
import random
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[3]))

from net.lib.py import (
    KsftFailEx,
    defer,
    ksft_eq,
    ksft_exit,
    ksft_gt,
    ksft_in,
    ksft_not_in,
    ksft_run,
    ksft_true,
)

SEED = int(os.environ.get("SEED", 1))
PATIENCE = 30
ID, PORT = 7, 5001
A, B = ("192.0.2.1", "2001:db8::1"), ("192.0.2.2", "2001:db8::2")
UDP_SEGMENT = 103


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise KsftFailEx(f"timed out waiting for {what}")
        time.sleep(0.02)


def attribute(number, payload):
    return struct.pack("HH", 4 + len(payload), number) + payload + bytes(-len(payload) % 4)


class Namespace:
    """A network namespace that lives for as long as this object holds it open."""

    def __init__(self):
        with self.entered(None):
            os.unshare(os.CLONE_NEWNET)
            self.file = open("/proc/thread-self/ns/net")  # noqa: SIM115
            Path("/proc/sys/net/ipv6/conf/default/accept_dad").write_text("0")
        self.path = f"/proc/{os.getpid()}/fd/{self.file.fileno()}"
        defer(self.file.close)

    @contextlib.contextmanager
    def entered(self, file):
        with open("/proc/thread-self/ns/net") as home:
            try:
                os.setns((file or home).fileno())
                yield
            finally:
                os.setns(home.fileno())

    def run(self, command, stdin="", check=True):
        with self.entered(self.file):
            done = subprocess.run(command.split(), input=stdin, capture_output=True, text=True)
        if check and done.returncode:
            raise KsftFailEx(f"{command}: {done.stderr}{stdin}")
        return done.stdout + done.stderr

    def ip(self, *commands, check=True):
        return self.run("ip -batch -", "\n".join(commands) + "\n", check)

    def links(self):
        return {link["ifname"]: link for link in json.loads(self.run("ip -j -d -s link"))}

    def socket(self, *args):
        with self.entered(self.file):
            sock = socket.socket(*args)
        sock.settimeout(PATIENCE)
        defer(sock.close)
        return sock

    def add_tag(self, vid):
        """Make "tag" on "low", and return the errno. ip does not know the kind's attribute."""
        with self.entered(self.file):
            lower = socket.if_nametoindex("low")
        info = attribute(1, b"rust_tag") + attribute(2, attribute(1, struct.pack("H", vid)))
        body = bytes(16) + attribute(3, b"tag\0") + attribute(5, struct.pack("I", lower))
        body += attribute(18, info)
        with self.socket(socket.AF_NETLINK, socket.SOCK_RAW) as sock:
            # RTM_NEWLINK, with NLM_F_REQUEST, NLM_F_ACK, NLM_F_EXCL and NLM_F_CREATE.
            sock.send(struct.pack("IHHII", 16 + len(body), 16, 0x605, 0, 0) + body)
            return -struct.unpack_from("i", sock.recv(4096), 16)[0]


def addressed(addresses):
    v4, v6 = addresses
    return f"addr add {v4}/24 dev tag", f"addr add {v6}/64 dev tag", "link set tag up"


def connected():
    a, b = Namespace(), Namespace()
    a.ip(f"link add low up type veth peer name low netns {b.path}")
    b.ip("link set low up", f"link add link low tag type vlan id {ID}", *addressed(B))
    ksft_eq(a.add_tag(ID), 0)
    a.ip(*addressed(A))
    wait_for(lambda: a.links()["tag"]["operstate"] == "UP", "a carrier")
    return a, b


def ping(namespace, address):
    namespace.run(f"ping -c 1 -w {PATIENCE} {address}")


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def transfer(sender, receiver, address):
    """Send a megabyte by TCP, and check that it arrives."""
    data = random.Random(SEED).randbytes(1 << 20)
    with receiver.socket(family_of(address)) as server, sender.socket(family_of(address)) as out:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server.bind((address, PORT))
        server.listen()
        out.connect((address, PORT))
        thread = threading.Thread(target=out.sendall, args=(data,))
        thread.start()
        with server.accept()[0] as connection:
            connection.settimeout(PATIENCE)
            ksft_true(connection.makefile("rb").read(len(data)) == data)
        thread.join()


def test_talks_to_vlan():
    a, b = connected()
    for ours, theirs in zip(A, B, strict=True):
        ping(a, theirs)
        transfer(a, b, theirs)
        transfer(b, a, ours)
    links = a.links()
    for name in "tag", "low":
        for way, count in links[name]["stats64"].items():
            ksft_eq(count["errors"], 0, f"{name} {way}")
            # Only packets that are still to be segmented bring the mean above the MTU.
            ksft_gt(count["bytes"] / count["packets"], 1518, f"{name} {way}")


def test_lower_without_offloads():
    """The core segments and sums what has our tag, and the peer checks the result."""
    a, b = connected()
    for end in a, b:
        end.run("ethtool -K low tx off rx off txvlan off rxvlan off gro on")
    for ours, theirs in zip(A, B, strict=True):
        transfer(a, b, theirs)
        transfer(b, a, ours)


def test_chained_datagrams():
    """GRO chains them, and they reach the driver one by one."""
    a, b = connected()
    ping(b, A[0])
    a.run("ethtool -K low gro on rx-gro-list on")
    b.run("ethtool -K low tx off")
    receiver, sender = (end.socket(socket.AF_INET, socket.SOCK_DGRAM) for end in (a, b))
    receiver.bind((A[0], PORT))
    sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 100)
    datagrams = [bytes([number]) * 100 for number in range(20)]
    sender.sendto(b"".join(datagrams), (A[0], PORT))
    ksft_eq([receiver.recv(4096) for _ in datagrams], datagrams)


def test_other_frames_reach_the_lower():
    a, b = connected()
    for number, end in enumerate((a, b), 1):
        end.ip(
            f"addr add 198.51.100.{number}/24 dev low",
            f"link add link low other up type vlan id {ID + 1}",
            f"addr add 203.0.113.{number}/24 dev other",
        )
    ping(b, "198.51.100.1")
    ping(b, "203.0.113.1")


def test_refusals():
    a = Namespace()
    a.ip(
        "link add low type dummy", "link add br0 type bridge", "link add port master br0 type dummy"
    )
    for words, message in [
        ("tag", "a lower device is needed"),
        ("link lo tag", "not Ethernet"),
        ("link port tag", "already takes"),
        ("link low tag mtu 1497", "too large for the lower device"),
    ]:
        ksft_in(message, a.ip(f"link add {words} type rust_tag", check=False))
    ksft_eq([a.add_tag(0), a.add_tag(4095)], [errno.ERANGE] * 2)
    ksft_eq(a.links()["low"]["promiscuity"], 0)
    ksft_not_in("tag", list(a.links()))

    # The core allows eight levels. This failure comes after the device has been registered.
    stack = ["low", *(f"tag{level}" for level in range(8))]
    adds = (f"link add link {low} {up} type rust_tag" for low, up in itertools.pairwise(stack))
    ksft_in("Too many links", a.ip(*adds, check=False))
    ksft_eq([name in a.links() for name in stack[-2:]], [True, False])


def test_follows_the_lower():
    a, b = connected()
    tag = a.links()["tag"]
    ksft_eq((tag["link"], tag["mtu"], tag["max_mtu"]), ("low", 1496, 1496))
    ksft_in("Speed: 10000Mb/s", a.run("ethtool tag"))

    a.ip("link set low mtu 1400")
    ksft_in("greater than device maximum", a.ip("link set tag mtu 1397", check=False))
    # The stacked device cannot have less than 68.
    a.ip("link set low mtu 70", check=False)
    ksft_eq([a.links()[name]["mtu"] for name in ("low", "tag")], [1400, 1396])
    a.ip("link set low mtu 9000", "link set tag mtu 8996")

    b.ip("link set low down")
    wait_for(lambda: a.links()["tag"]["operstate"] == "LOWERLAYERDOWN", "no carrier")
    b.ip("link set low up")
    wait_for(lambda: a.links()["tag"]["operstate"] == "UP", "a carrier")

    a.ip("link del tag")
    ksft_eq(a.links()["low"]["promiscuity"], 0)


def test_namespaces():
    a, b = connected()
    c, d = Namespace(), Namespace()
    a.ip(f"link set tag netns {c.path}", f"link set low netns {d.path}")
    d.ip("link set low up")
    c.ip(*addressed(A))
    ping(c, B[0])
    ksft_in("link_netnsid", c.links()["tag"])
    d.file.close()
    wait_for(lambda: "tag" not in c.links(), "the device to go with the lower one's namespace")


def test_deleted_in_one_batch():
    """A namespace lists its devices in the order of their arrival, and a group goes in that."""
    for order in ("low", "tag"), ("tag", "low"):
        a, b = Namespace(), Namespace()
        a.ip("link add low type dummy", "link add link low tag type rust_tag")
        a.ip(*(f"link set {name} group 5 netns {b.path}" for name in order))
        b.ip("link del group 5")
        ksft_eq({"low", "tag"} & set(b.links()), set())


def flood(sock, address, stop):
    while not stop.is_set():
        with contextlib.suppress(OSError):
            sock.sendto(bytes(1000), (address, PORT))


def test_deleted_under_traffic():
    for command in "ip link del low", "modprobe -r rust_tag":
        a, b = connected()
        stop = threading.Event()
        for end, address in (a, B[0]), (b, A[0]):
            sock = end.socket(socket.AF_INET, socket.SOCK_DGRAM)
            thread = threading.Thread(target=flood, args=(sock, address, stop))
            thread.start()
            defer(thread.join)
        defer(stop.set)
        wait_for(lambda a=a: a.links()["tag"]["stats64"]["rx"]["packets"] > 50, "traffic")
        a.run(command)
        stop.set()
        ksft_not_in("tag", list(a.links()))


if __name__ == "__main__":
    ksft_run(globs=globals(), case_pfx={"test_"})
    ksft_exit()
