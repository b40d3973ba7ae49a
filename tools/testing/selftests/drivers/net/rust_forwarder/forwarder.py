#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# guests: rust_udptun
"""The packet generator and forwarder sample, its pipeline, and the port abstraction beneath them.

    a ==== in [forwarder] out ==== b

The cables are veth pairs, in a namespace of this process. test_cards uses the machine's own cards.
"""

import contextlib
import errno
import ipaddress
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
    KsftNamedVariant,
    KsftSkipEx,
    cmd,
    defer,
    ksft_eq,
    ksft_exit,
    ksft_gt,
    ksft_in,
    ksft_run,
    ksft_variants,
)

ROOT = Path("/sys/kernel/config/rust_forwarder")
SEED = int(os.environ.get("SEED", 1))
PATIENCE = 60
BACKLOG = 1024
# So many frames can wait in a cable, by the default of netdev_max_backlog.
CABLE = 1000
WRITABLE = "ports", "batch", "generate", "stages", "rules"
MACS = bytes.fromhex("00005e0053ff00005e0053fe")
ETH_P_IP, ETH_P_LOCAL = 0x0800, 0x88B5
SO_RCVBUFFORCE, SOL_PACKET, PACKET_IGNORE_OUTGOING, PACKET_VNET_HDR = 33, 263, 23, 15
HOME = os.open("/proc/self/ns/net", os.O_RDONLY)


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise KsftFailEx(f"timed out waiting for {what}")
        time.sleep(0.01)


def ip(*commands):
    cmd("ip -batch - <<END\n" + "\n".join(commands) + "\nEND", shell=True)


def cable(one, other):
    ip(
        f"link add name {one} type veth peer name {other}",
        f"link set dev {one} up",
        f"link set dev {other} up",
    )


def error_of(action, *args):
    try:
        action(*args)
    except OSError as error:
        return errno.errorcode[error.errno]
    return None


def complaints(action, *args):
    """Return the error of an action, and what the module has logged meanwhile."""
    with open(os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as log:
        log.seek(0, os.SEEK_END)
        error = error_of(action, *args)
        records = [record.decode() for record in iter(lambda: log.read(8192), None)]
    parts = (record.partition(";rust_forwarder: ") for record in records)
    return error, [text.strip() for _, ours, text in parts if ours]


def promiscuous():
    links = json.loads(cmd("ip -d -j link").stdout)
    return sorted(link["ifname"] for link in links if link["promiscuity"])


class Forwarder:
    names = itertools.count()

    def __init__(self, ports="", stages=(), batch=32):
        self.path = ROOT / f"test{next(self.names)}"
        self.path.mkdir()
        self.removal = defer(self.path.rmdir)
        for kind in stages:
            self.write("stages", f"add {kind}")
        self.write("batch", batch)
        self.write("ports", ports)

    def write(self, name, value):
        with open(self.path / name, "wb", 0) as file:
            file.write(value if isinstance(value, bytes) else f"{value}\n".encode())

    def read(self, name):
        return (self.path / name).read_text().strip()

    def numbers(self, name, line=0):
        words = self.read(name).splitlines()[line].split()
        return {k: int(v) for k, _, v in (word.partition("=") for word in words) if v}

    def flood(self):
        """Ask for more frames than can ever be sent, and wait for the write to return."""
        writer = subprocess.Popen(["sh", "-c", f"echo {1 << 60} >generate"], cwd=self.path)
        defer(writer.wait)
        defer(writer.kill)
        ksft_eq(writer.wait(PATIENCE), 0)

    def wait_sent(self):
        wait_for(lambda: self.read("pending") == "0", "the generator to finish")

    def wait_seen(self, count):
        wait_for(lambda: self.numbers("sequence")["seen"] >= count, f"{count} frames")


class Wire:
    """The far end of a cable, as a packet socket."""

    def __init__(self, name):
        self.sock = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        defer(self.sock.close)
        self.sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 24)
        self.sock.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
        self.sock.settimeout(PATIENCE)
        self.sock.bind((name, socket.ETH_P_ALL))
        self.send = self.sock.send

    def receive(self):
        return self.sock.recv(1 << 16)

    def crossing(self, to, frames):
        """Send frames, and return those that arrive before a last one that no rule can stop."""
        end = MACS + struct.pack("!H", ETH_P_LOCAL) + b"end"
        for frame in [*frames, end]:
            self.send(frame)
        return list(iter(to.receive, end))


def ipv4(to, payload=b"", protocol=253):
    addresses = socket.inet_aton("192.0.2.1") + socket.inet_aton(str(to))
    header = struct.pack("!HBBHIBBH", ETH_P_IP, 0x45, 0, 20 + len(payload), 0, 64, protocol, 0)
    return MACS + header + addresses + payload


def checksum(data):
    return int.from_bytes(data) % 0xFFFF


def test_generated_frames():
    b = Wire("in")
    Forwarder("a", batch=2).write("generate", 5)
    for number in range(5):
        frame = b.receive()
        ksft_eq((len(frame), frame[:12], frame[-8:]), (60, MACS, number.to_bytes(8)))
        ksft_eq(checksum(frame[14:34]), 0, "the IP checksum")


def test_none_lost_or_reordered():
    source, middle, sink = (
        Forwarder("a"),
        Forwarder("in out", ["null"] * 5),
        Forwarder("b", ["sequence"]),
    )
    for done, batch in enumerate([1, 7, 32, 256], 1):
        source.write("batch", batch)
        middle.write("batch", batch)
        source.write("generate", 300)
        sink.wait_seen(300 * done)
    ksft_eq(sink.read("sequence"), "seen=1200 skipped=0 late=0")
    ksft_eq(middle.read("stats"), "received=1200 lost=0 stopped=0 unsent=0")
    ksft_eq(source.read("generate"), "1200")


def test_cards():
    """Through a real card's transmit ring, which fills, and its page pool."""
    here = os.open("/proc/self/ns/net", os.O_RDONLY)
    defer(os.close, here)
    os.setns(HOME)
    try:
        before = {name for _, name in socket.if_nameindex()}
        if Path("/sys/module/rust_e1000").exists() or cmd("modprobe rust_e1000", fail=False).ret:
            raise KsftSkipEx("needs rust_e1000, not yet loaded")
        defer(cmd, "modprobe -r rust_e1000")
        cards = {name for _, name in socket.if_nameindex()} - before
        if len(cards) != 2:
            raise KsftSkipEx("needs two cards that are cabled to each other")
        ip(
            *(
                f"link set dev {card} netns /proc/{os.getpid()}/fd/{here} name card{n} up"
                for n, card in enumerate(cards)
            )
        )
    finally:
        os.setns(here)
    cmd("ethtool -G card0 tx 48")
    wait_for(lambda: cmd("ip -br link").stdout.count(" UP ") == 6, "the cards' links")

    source, sink = Forwarder("a", batch=256), Forwarder("b", ["sequence"])
    first = Forwarder("in card0", batch=256)
    Forwarder("card1 out")
    # Nothing slows a sender on a cable, so each step must fit in the receive ring.
    for done in 200, 400, 600:
        source.write("generate", 200)
        sink.wait_seen(done)
    ksft_eq(sink.read("sequence"), "seen=600 skipped=0 late=0")

    # A second write comes while the thread of the first waits for the ring.
    first.removal.exec()
    source = Forwarder("card0", batch=256)
    source.flood()
    source.flood()
    ksft_gt(int(source.read("pending")), 1 << 60)


def test_checker_sees_faults():
    b = Wire("in")
    source = Forwarder("a")
    source.write("generate", 6)
    frames = [b.receive() for _ in range(6)]
    source.removal.exec()
    sink, a = Forwarder("in", ["sequence"]), Wire("a")
    for frame in [frames[0], frames[0][:59], frames[3], frames[2], frames[3], frames[5]]:
        a.send(frame)
    sink.wait_seen(5)
    ksft_eq(sink.read("sequence"), "seen=5 skipped=3 late=2")


def test_both_ways_unchanged():
    Forwarder("in out")
    a, b, choose = Wire("a"), Wire("b"), random.Random(SEED)
    frames = [ipv4("198.51.100.1", choose.randbytes(size)) for size in (0, 1, 26, 1480)]
    frames.append(MACS + struct.pack("!H", 50) + choose.randbytes(50))
    ksft_eq(a.crossing(b, frames), frames)
    ksft_eq(b.crossing(a, frames), frames)


def test_finishes_offloads():
    """Frames that a local sender left to be segmented or checksummed come out as on a wire."""
    it, a, b = Forwarder("in out"), Wire("a"), Wire("b")
    a.sock.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    data = random.Random(SEED).randbytes(9000)

    def send(payload, size):
        # The sender starts the checksum with the pseudo-header.
        start = checksum(ipv4("198.51.100.1")[26:] + struct.pack("!HH", 6, 20 + len(payload)))
        tcp = struct.pack("!HHIIBBHHH", 9, 9, 0, 0, 0x50, 0x10, 1, start, 0)
        request = struct.pack("=BBHHHH", 1, bool(size), 54, size, 34, 16)
        a.send(request + ipv4("198.51.100.1", tcp + payload, 6))

    send(data[:8000], 1000)
    send(data[8000:], 0)
    for start in range(0, 9000, 1000):
        frame = b.receive()
        ksft_eq(frame[54:], data[start : start + 1000])
        ksft_eq(checksum(frame[26:] + struct.pack("!HH", 6, 1020)), 0)

    defer(ip, "link set dev out mtu 1500")
    ip("link set dev out mtu 1000")
    send(data[:8000], 1000)
    wait_for(lambda: it.numbers("stats")["unsent"] == 8, "the segments to exceed the MTU")


def test_vlan_tags():
    it, a, b = Forwarder("in out", ["firewall"]), Wire("a"), Wire("b")
    it.write("rules", "deny 203.0.113.7")
    tag = struct.pack("!HH", 0x8100, 0)
    denied, allowed = ipv4("203.0.113.7", bytes(30)), ipv4("203.0.113.8", bytes(30))
    frames = [MACS + tags + frame[12:] for frame in (denied, allowed) for tags in (tag, tag * 2)]
    # A packet socket takes the tag off.
    ksft_eq(a.crossing(b, frames), [allowed])


def test_losses_are_counted():
    middle, a, b = Forwarder("in out"), Wire("a"), Wire("b")
    defer(ip, "link set dev out mtu 1500 up")
    ip("link set dev out mtu 1000")
    ksft_eq(a.crossing(b, [ipv4("198.51.100.1", bytes(1400))]), [])
    ip("link set dev out down")
    a.send(ipv4("198.51.100.1"))
    wait_for(lambda: middle.numbers("stats")["unsent"] == 2, "both drops to be counted")
    ksft_eq(error_of(Forwarder("b").write, "generate", 1), "EIO")


def test_backlog_is_bounded():
    """A sink whose thread cannot run, as the generator has its CPU."""
    source, sink = Forwarder("a", batch=256), Forwarder("in", ["sequence"])
    cpus = os.sched_getaffinity(0)
    for comm in Path("/proc").glob("*/comm"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if comm.read_text() == "rust_fwd/out\n":
                os.sched_setaffinity(int(comm.parent.name), [min(cpus)])
    defer(os.sched_setaffinity, 0, cpus)
    os.sched_setaffinity(0, [min(cpus)])
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    try:
        for _ in range(128):
            source.write("generate", 512)
            if lost := sink.numbers("stats")["lost"]:
                break
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    source.wait_sent()
    sent = int(source.read("generate"))
    ksft_gt(lost, 0)
    ksft_gt(sent, BACKLOG)
    wait_for(lambda: sum(sink.numbers("stats").values()) == sent, "each frame to be counted")


def test_bad_settings():
    other, it = Forwarder("b"), Forwarder(stages=["null"])
    for name, value, expected in [
        ("ports", "nothing", "ENODEV"),
        ("ports", "in " + "x" * 100, "ENODEV"),
        ("ports", "in\0out", "EINVAL"),
        ("ports", "lo", "EINVAL"),
        ("ports", "in in", "EBUSY"),
        ("ports", "in b", "EBUSY"),
        ("ports", "a in out", "EINVAL"),
        ("ports", b"\xff", "EINVAL"),
        ("batch", 0, "EINVAL"),
        ("batch", 257, "EINVAL"),
        ("batch", "", "EINVAL"),
        ("batch", "1\n2", "EINVAL"),
        ("generate", -1, "EINVAL"),
        ("generate", 1, "ENODEV"),
        ("stages", "add nothing", "EINVAL"),
        ("stages", "add null null", "EINVAL"),
        ("stages", "replace 0 nothing", "EINVAL"),
        ("stages", "revoke 1", "ENOENT"),
        ("stages", "fail 0", "EINVAL"),
        ("stages", "add null; revoke 0; fail 0 1", "ENOENT"),
        ("stages", "add null\n" * 8, "ENOSPC"),
        ("rules", "clear", "ENOENT"),
    ]:
        ksft_eq(error_of(it.write, name, value), expected, f"{name}: {value!r}")
    ksft_eq(
        [it.read(name) for name in ("ports", "batch", "stages")],
        ["", "32", "0 null calls=0 failures=0"],
    )
    ksft_eq([error_of(it.write, "stages", "add null") for _ in range(8)], [None] * 7 + ["ENOSPC"])
    ksft_eq(error_of(other.write, "ports", "in"), "EBUSY")
    it.write("ports", "in out")
    ksft_eq(it.read("ports"), "in out")


def saved(lines):
    """Return a text in each of the forms that people and their editors give it."""
    plain = "".join(f"{line}\n" for line in lines)
    return {
        "crlf": plain.replace("\n", "\r\n").encode(),
        "cr": f"# title\n{plain}".replace("\n", "\r").encode(),
        "no_last_newline": plain.rstrip().encode(),
        "byte_order_mark": plain.encode("utf-8-sig"),
        "blank_lines": f"\n{plain}".replace("\n", "\n \t\n").encode(),
        "tabs": plain.replace(" ", " \t").encode(),
        "comments": f"\n{plain}".replace("\n", " # not; clear; add null; 9\n").encode(),
        "latin1_comment": f"# café\n{plain}".encode("latin-1"),
        "capitals": plain.upper().encode(),
    }


@ksft_variants(KsftNamedVariant(form, form) for form in saved([]))
def test_text(form):
    it = Forwarder()
    for name, lines in {
        "stages": ["add null", "add firewall"],
        "rules": ["deny 198.51.100.0/24", "allow 203.0.113.7"],
        "batch": ["7"],
        "ports": ["in out"],
        "generate": ["3"],
    }.items():
        # The case of an interface's name matters.
        text = saved(lines)["crlf" if (name, form) == ("ports", "capitals") else form]
        ksft_eq(error_of(it.write, name, text), None, name)
    ksft_eq(it.read("stages"), "0 null calls=0 failures=0\n1 firewall calls=0 failures=0")
    ksft_eq(it.read("rules"), "deny 198.51.100.0/24 # hits=0\nallow 203.0.113.7/32 # hits=0")
    ksft_eq([it.read(name) for name in ("batch", "ports", "generate")], ["7", "in out", "3"])


def test_comments_do_nothing():
    it = Forwarder("in out", ["firewall"])
    it.write("rules", "deny 203.0.113.7 # no longer; allow 192.0.2.0/24")
    ksft_eq(it.read("rules"), "deny 203.0.113.7/32 # hits=0")
    before = [it.read(name) for name in WRITABLE]
    for name in WRITABLE:
        ksft_eq(error_of(it.write, name, "# so far; clear"), None, name)
    ksft_eq([it.read(name) for name in WRITABLE], before)


def test_names_stay_whole():
    cable("C;1", "c")
    defer(ip, "link del dev c")
    ksft_eq(Forwarder("C;1 c").read("ports"), "C;1 c")


def test_cut_text_is_refused():
    """Each text is valid where it is cut, and means something else."""
    it = Forwarder("a", ["firewall"])
    unwired = Forwarder()
    for forwarder, name, start, rest in [
        (it, "rules", "deny 203.0.113.1", "7"),
        (it, "stages", "fail 0 1", "0; add null"),
        (it, "batch", "1", "6"),
        (it, "generate", "1", "0"),
        (unwired, "ports", "in", " out"),
    ]:
        before = forwarder.read(name)
        whole = f"{start:>4095}{rest}\n".encode()
        ksft_eq(error_of(forwarder.write, name, whole), "EFBIG", name)
        for block in 512, 1024:
            ksft_eq(error_of(forwarder.write, name, f"{start:>{block}}".encode()), "EINVAL", name)
        ksft_eq(forwarder.read(name), before, name)
    it.write("rules", f"{'clear; deny 203.0.113.17':>4093}")
    ksft_eq(it.read("rules"), "deny 203.0.113.17/32 # hits=0")


def test_log_names_the_cause():
    it = Forwarder(stages=["firewall"])
    for text, line, cause in [
        (b"\r\ndeny 192.0.2.1/24", "2: 'deny 192.0.2.1/24'", "bits set after its prefix"),
        (b"clear; deny 2001:db8::/32", "1: 'deny 2001:db8::/32'", "expected IPv4 prefixes"),
        ("clear".encode("utf-16"), "1: ", "expected ASCII or UTF-8"),
    ]:
        error, log = complaints(it.write, "rules", text)
        ksft_eq((error, len(log)), ("EINVAL", 1), text)
        ksft_in(f"line {line}", "".join(log))
        ksft_in(cause, "".join(log))


def test_rmdir_ends_a_flood():
    source = Forwarder("a")
    source.flood()
    source.removal.exec()
    wait_for(lambda: not promiscuous(), "the port to be given back")


def test_flood_is_extended_and_cancelled():
    source = Forwarder("a")
    source.flood()
    sent = int(source.read("generate"))
    wait_for(lambda: int(source.read("generate")) > sent, "the flood to go on")
    ksft_eq(error_of(source.write, "generate", (1 << 64) - (1 << 60)), "ERANGE")
    source.flood()
    ksft_gt(int(source.read("pending")), 1 << 60)
    source.write("generate", 0)
    ksft_eq(source.read("pending"), "0")
    sent = int(source.read("generate"))
    source.write("generate", 5)
    ksft_eq([source.read("generate"), source.read("pending")], [str(sent + 5), "0"])


def test_interface_goes():
    """A port holds nothing that would block these, and gives back what it took."""
    cable("c", "d")
    it, source = Forwarder("c out"), Forwarder("d")
    ksft_eq(promiscuous(), ["c", "d", "out"])
    ksft_in("is in use", cmd("rmmod rust_forwarder", fail=False).stderr)
    source.flood()
    wait_for(lambda: it.numbers("stats")["received"], "traffic")
    ip("link del dev c")
    source.wait_sent()
    ksft_gt(source.numbers("stats")["unsent"], 0)
    ksft_eq((error_of(source.write, "generate", 1), promiscuous()), ("EIO", ["out"]))
    it.write("ports", "")
    wait_for(lambda: not promiscuous(), "the port to be given back")


@ksft_variants(["made_again", "renamed", "moved_back"])
def test_interface_returns(how):
    cable("c", "d")
    defer(ip, "link del dev d")
    it, b = Forwarder("c out"), Wire("b")
    if how == "moved_back":
        # While it is away, it is up under the same name in another namespace.
        cmd("ip netns add rust_forwarder")
        defer(cmd, "ip netns del rust_forwarder")
        ip("link set dev c netns rust_forwarder up")
        ksft_in("promiscuity 0", cmd("ip -n rust_forwarder -d link show dev c").stdout)
        cmd(f"ip -n rust_forwarder link set dev c netns {os.getpid()} up")
    elif how == "renamed":
        ip("link del dev c")
        cable("e", "d")
        ksft_eq(promiscuous(), ["out"])
        ip("link set dev e name c")
    else:
        ip("link del dev c")
        cable("c", "d")
    wait_for(lambda: promiscuous() == ["c", "out"], "the port to be taken again")
    wait_for(lambda: cmd("ip -br link").stdout.count(" UP ") == 6, "the cable's link")
    d, frames = Wire("d"), [ipv4("198.51.100.1")]
    ksft_eq(d.crossing(b, frames), frames)
    ksft_eq(b.crossing(d, frames), frames)
    ksft_eq(it.read("stats"), "received=4 lost=0 stopped=0 unsent=0")


def test_returns_with_an_instance_lock():
    """The core holds this lock of a dummy device when it announces it."""
    ip("link add name c type dummy")
    defer(ip, "link del dev c")
    Forwarder("c")
    ip("link del dev c", "link add name c up type dummy")
    wait_for(lambda: promiscuous() == ["c"], "the port to be taken again")


def test_revoke_and_replace():
    it, a, b = Forwarder("in out", ["sequence", "null"]), Wire("a"), Wire("b")
    it.write("stages", "revoke 1")
    a.send(ipv4("198.51.100.1"))
    wait_for(lambda: it.numbers("stats")["stopped"], "the frame to be stopped")
    ksft_eq(it.read("stages"), "0 sequence calls=1 failures=0\n1 revoked")
    it.write("stages", "replace 1 null")
    frames = [ipv4("198.51.100.2")]
    ksft_eq(a.crossing(b, frames), frames)


def test_replace_under_traffic():
    source, sink = Forwarder("a", batch=4), Forwarder("b", ["sequence"])
    middle = Forwarder("in out", ["null"] * 3, batch=4)
    flood = threading.Thread(target=source.write, args=("generate", CABLE))
    flood.start()
    kinds = itertools.cycle(["firewall", "null"])

    def replace():
        middle.write("stages", f"replace 1 {next(kinds)}")
        return sink.numbers("sequence")["seen"] == CABLE

    wait_for(replace, "all frames")
    flood.join()
    ksft_eq(sink.read("sequence"), f"seen={CABLE} skipped=0 late=0")


RULE = "deny 198.51.100.0/25 203.0.113.7/32"


def test_recovery():
    """The stage that fails comes back as it was saved. Its neighbours keep their state."""
    it, a, b = Forwarder("in out", ["null", "firewall", "null"], 1), Wire("a"), Wire("b")
    denied, allowed = [ipv4("198.51.100.1"), ipv4("203.0.113.7")], [ipv4("198.51.100.200")]
    it.write("rules", RULE)
    ksft_eq(a.crossing(b, denied), [])
    ksft_eq(it.read("rules"), f"{RULE} # hits=2")

    it.write("stages", "fail 1 2")
    ksft_eq(a.crossing(b, allowed * 3), allowed)
    ksft_eq(it.read("rules"), f"{RULE} # hits=0")
    ksft_eq(a.crossing(b, denied + allowed), allowed)
    ksft_eq(it.read("rules"), f"{RULE} # hits=2", "the leaves still share the rule")
    ksft_eq(
        it.read("stages").splitlines(),
        [
            "0 null calls=11 failures=0",
            "1 firewall calls=11 failures=2",
            "2 null calls=9 failures=0",
        ],
    )


def test_failed_update_rolls_back():
    it, a, b = Forwarder("in out", ["firewall"]), Wire("a"), Wire("b")
    denied = [ipv4("198.51.100.1"), ipv4("203.0.113.7")]
    it.write("rules", RULE)
    a.crossing(b, denied)
    too_many = " ".join(f"192.0.2.{n}" for n in range(65))
    for text, expected in [
        ("deny 192.0.2.0/24 203.0.113.7", "EEXIST"),
        (f"clear\nallow {too_many}", "ENOSPC"),
        *((f"clear; {bad}", "EINVAL") for bad in ("deny", "drop 192.0.2.1", "clear all")),
        *((f"clear; deny {bad}", "EINVAL") for bad in ("192.0.2.1/24", "192.0.2.0/33", "192.0.2")),
    ]:
        ksft_eq(error_of(it.write, "rules", text), expected, text)
        ksft_eq(it.read("rules"), f"{RULE} # hits=2", text)
    ksft_eq(a.crossing(b, denied), [])
    ksft_eq(it.read("rules"), f"{RULE} # hits=4", "the leaves still share the rule")


def test_update_without_memory():
    """Each allocation of an update fails in turn, those of the checkpoints too."""
    gfp_wait = Path("/sys/kernel/debug/failslab/ignore-gfp-wait")
    if not gfp_wait.exists():
        raise KsftSkipEx("needs CONFIG_FAILSLAB")
    for knob in gfp_wait, gfp_wait.with_name("verbose"):
        defer(knob.write_text, knob.read_text())
        knob.write_text("0")
    it = Forwarder(stages=["firewall"])
    before, after = f"{RULE} # hits=0", "allow 192.0.2.0/24 # hits=0"
    refusals = 0
    with (
        open(it.path / "rules", "wb", 0) as rules,
        open("/proc/thread-self/fail-nth", "r+b", 0) as nth,
    ):
        for number in itertools.count(1):
            rules.write(f"clear; {before}".encode())
            os.pwrite(nth.fileno(), b"%d" % number, 0)
            error = error_of(rules.write, f"clear; {after}".encode())
            unreached = int(os.pread(nth.fileno(), 16, 0))
            os.pwrite(nth.fileno(), b"0", 0)
            # Some allocations are the detectors', and some have a fallback.
            ksft_in((error, it.read("rules")), [("ENOMEM", before), (None, after)])
            refusals += bool(error)
            if unreached:
                break
    ksft_gt(refusals, 5)


def test_rules_against_a_model():
    it, a, b = Forwarder("in out", ["firewall"]), Wire("a"), Wire("b")
    choose = random.Random(SEED)
    addresses = [ipaddress.ip_address("198.51.100.0") + choose.randrange(256) for _ in range(100)]
    model = {ipaddress.ip_network("0.0.0.0/0"): "deny"}
    while len(model) < 64:
        prefix = ipaddress.ip_network((choose.choice(addresses), choose.randint(24, 32)), False)
        model[prefix] = choose.choice(["allow", "deny"])
    it.write("rules", "\n".join(f"{action} {prefix}" for prefix, action in model.items()))
    # What is listed can be loaded again.
    it.write("rules", "clear\n" + it.read("rules"))

    def allowed(address):
        return model[max((p for p in model if address in p), key=lambda p: p.prefixlen)] == "allow"

    addresses.append(ipaddress.ip_address("203.0.113.1"))
    frames = [*map(ipv4, addresses), ipv4(addresses[0])[:33]]
    ksft_eq(a.crossing(b, frames), [ipv4(address) for address in addresses if allowed(address)])


def main():
    cmd("modprobe rust_forwarder")
    os.unshare(os.CLONE_NEWNET)
    if (ipv6 := Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")).exists():
        ipv6.write_text("1")
    # Otherwise veth queues frames on the sender's CPU, and a sender that moves can overtake them.
    Path("/proc/sys/net/core/rps_default_mask").write_text("1")
    cable("a", "in")
    cable("out", "b")
    # Given the globals, ksft_run() would pass over the cases that have variants.
    ksft_run([case for name, case in globals().items() if name.startswith("test_")])
    cmd("rmmod rust_forwarder")
    ksft_exit()


main()
