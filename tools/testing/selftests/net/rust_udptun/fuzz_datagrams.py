# SPDX-License-Identifier: GPL-2.0
"""Random and mutated datagrams. A model says of each whether it is delivered, or how it is counted.

They are sent in trains of equal length, with one system call, and are changed a column at a time.
"""

# pylint: disable=missing-function-docstring

import functools
import itertools
import random
import socket
import struct
from collections import Counter, namedtuple

import modes
import rig
import rtnl
import wire
from ksft import KsftFailEx, ksft_eq, ksft_lt, ksft_pr, ksft_variants
from modes import BARE, ETHERNET, EXTERNAL, KEY, KEYED
from rig import INNER_A, INNER_B, OUTER_A, OUTER_B, PORT, SEED, STRESS, STRESS_DIVISOR, Namespace

TRAIN = 64
# No more are under way than veth's ring of 256 holds, so that none is lost before the tunnel.
WINDOW = 3
STRANGER = {4: "192.0.2.3", 6: "2001:db8::3"}
VLAN_TYPES = b"\x81\x00", b"\x88\xa8"
INBOX = "203.0.113.9"
MARKER = wire.udp_packet(INNER_B[4], INBOX, 9, b"marker")

SWALLOW = """qdisc add dev t0 clsact
    filter add dev t0 ingress protocol ip prio 1 matchall classid :1
    filter add dev t0 ingress prio 2 matchall action mirred egress redirect dev sink
"""

# Where the tunnel's counters are in `struct rtnl_link_stats64`.
STATS = {"rx_packets": 0, "rx_errors": 4, "rx_dropped": 6, "rx_length": 10, "rx_frame": 13}
# IP counts a merged packet as several here, and nowhere else.
ARRIVALS = ("InNoECTPkts", "InECT0Pkts", "InECT1Pkts", "InCEPkts")

Train = namedtuple("Train", "data size ecn stranger")
# `roaming` is None, or who may roam: "any", or "peer", which leaves the stranger out.
Mode = namedtuple("Mode", "gro in_fragments roaming")


@functools.cache
def template(version, tcp, size):
    """Return a train of valid packets. GRO can merge those of TCP."""
    ends = INNER_B[version], INNER_A[version]
    room = size - (20 if version == 4 else 40) - (20 if tcp else 8)
    if tcp:
        return b"".join(wire.tcp_packet(*ends, n * room, bytes(room)) for n in range(TRAIN))
    return wire.udp_packet(*ends, 9, bytes(room)) * TRAIN


def rows(data, size):
    return (data[at : at + size] for at in range(0, len(data), size))


def mutate(rng, data, size):
    """Change the headers of a train in place."""
    headers = min(size, 64)
    column = rng.randrange(min(size, rng.choice([8, headers])))
    change = rng.randrange(5)
    if change == 0:
        for row, at, value in rows(rng.randbytes(3 * rng.randint(1, 24)), 3):
            data[row % TRAIN * size + at % headers] = value
    elif change == 1:
        data[column::size] = rng.randbytes(TRAIN)
    elif change == 2:
        # Just beside the right value, where a check of a length could be off.
        steps = zip(data[column::size], rng.randbytes(TRAIN))
        data[column::size] = [(old + step % 7 - 3) & 0xFF for old, step in steps]
    elif change == 3:
        data[column::size] = rng.choices(b"\x00\x01\x14\x28\x40\x45\x4f\x60\xff", k=TRAIN)
    elif change == 4:
        # This keeps a checksum that covers both columns right, so GRO looks further.
        other = rng.randrange(column % 2, headers, 2)
        data[column::size], data[other::size] = data[other::size], data[column::size]


def framed(framing, data, size):
    """Put the headers of a tunnel before each packet of a train, by the version that it claims."""
    headers = {version: framing.wrap(bytes([version << 4]))[:-1] for version in (4, 6)}
    data = b"".join(headers[6 if row[0] >> 4 == 6 else 4] + row for row in rows(data, size))
    return bytearray(data), size + framing.overhead


def mutate_framing(rng, data, size):
    """Change the GRE and Ethernet headers of a train, and return it with its new size."""
    change = rng.randrange(4)
    if change == 0:
        data[::size] = rng.choices(b"\x20\x30\xa0\xb0", k=TRAIN)
    elif change == 1:
        data[rng.randrange(min(size, 22)) :: size] = rng.randbytes(TRAIN)
    elif change == 2:
        cut = min(size, rng.randint(1, 24))
        data, size = bytearray(b"".join(row[:cut] for row in rows(data, size))), cut
    elif change == 3:
        options = rng.choice([{"checksum": 1}, {"sequence": 1}, {"checksum": 1, "sequence": 1}])
        good = (
            wire.gre(KEY, r[8:], int.from_bytes(r[2:4], "big"), **options) for r in rows(data, size)
        )
        data, size = bytearray(b"".join(good)), size + 4 * len(options)
        data[rng.randrange(len(data))] ^= 1
    return data, size


def random_train(rng, framing):
    ecn, stranger, tcp = rng.choice([0, 0, 0, 1, 2, 3]), rng.random() < 0.05, False
    if rng.random() < 0.25:
        size = rng.randint(1, 100)
        data = bytearray(rng.randbytes(size * TRAIN))
    else:
        size = rng.choices([61, 84, 300, 980], [10, 10, 2, 1])[0]
        # A merged packet that is dropped counts once; see check_merged_drops().
        tcp = ecn != wire.CE and not stranger and rng.random() < 0.7
        data = template(rng.choice([4, 6]), tcp, size)
        change = rng.randrange(6)
        if change == 0:
            both = zip(*(rows(template(v, tcp, size), size) for v in (4, 6)))
            data = b"".join(map(rng.choice, both))
        elif change == 1:
            old, size = size, rng.choice([rng.randint(1, 60), size - 1, size + 1])
            data = b"".join(row[:size].ljust(size) for row in rows(data, old))
        data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        mutate(rng, data, size)
    if framing is not BARE:
        data, size = framed(framing, data, size)
        if not tcp and rng.random() < 0.7:
            data, size = mutate_framing(rng, data, size)
    return Train(data, size, ecn, stranger)


def fate(head, size, congested):
    """Tell what becomes of a datagram of `size` bytes, from the first seven of them."""
    if head[0] >> 4 == 4:
        length, headers, ecn = head[2] << 8 | head[3], (head[0] & 15) * 4, head[1] & 3
    elif head[0] >> 4 == 6:
        length, headers, ecn = 40 + (head[4] << 8 | head[5]), 40 if head[6] else 48, head[1] & 0x30
    else:
        return "rx_dropped"
    if not 20 <= headers <= length <= size:
        return "rx_length"
    return "rx_frame" if congested and not ecn else "delivered"


def fate_of_frame(frame, congested):
    at, ethertype = 14, frame[12:14]
    while ethertype in VLAN_TYPES and at + 4 <= len(frame):
        at, ethertype = at + 4, frame[at + 2 : at + 4]
    header_len, ecn_mask = {b"\x08\x00": (20, 3), b"\x86\xdd": (40, 0x30)}.get(ethertype, (0, 0))
    if len(frame) < at + header_len:
        return "rx_length"
    return "rx_frame" if congested and ecn_mask and not frame[at + 1] & ecn_mask else "delivered"


def fate_with_key(row, framing, congested, is_welcome):
    flags, protocol = int.from_bytes(row[:2], "big"), int.from_bytes(row[2:4], "big")
    key_at = 8 if flags & 0x8000 else 4
    end = key_at + (8 if flags & 0x1000 else 4)
    if len(row) >= 4 and flags & ~0x9000 != 0x2000:
        return "rx_dropped"
    if len(row) < end:
        return "rx_length"
    if framing is not EXTERNAL and not (
        is_welcome and row[key_at : key_at + 4] == KEY.to_bytes(4, "big")
    ):
        return "rx_dropped"
    if flags & 0x8000 and wire.checksum(row) != bytes(2):
        return "rx_frame"

    packet = row[end:]
    if protocol == 0 and not packet:
        return "keepalive"
    if framing is ETHERNET:
        return fate_of_frame(packet, congested) if protocol == wire.ETH_P_TEB else "rx_dropped"
    if protocol not in wire.ETHERTYPE.values():
        return "rx_dropped"
    verdict = fate(packet, len(packet), congested) if len(packet) >= 20 else "rx_length"
    if verdict in ("delivered", "rx_frame") and protocol != wire.ETHERTYPE[packet[0] >> 4]:
        return "rx_dropped"
    return verdict


def fates(train, framing, roaming):
    is_welcome, congested = not train.stranger or roaming == "any", train.ecn == wire.CE
    if framing is not BARE:
        each = rows(bytes(train.data), train.size)
        return [fate_with_key(row, framing, congested, is_welcome) for row in each]
    if not is_welcome:
        return {"rx_dropped": TRAIN}
    if train.size < 20:
        return {"rx_length": TRAIN}
    heads = zip(*(train.data[column :: train.size] for column in range(7)))
    return [fate(head, train.size, congested) for head in heads]


class Subject:
    """A tunnel whose device is alone in a namespace, so that all that IP sees there came by it."""

    def __init__(self, framing, outer):
        self.framing, self.outer = framing, outer
        self.a, b = rig.cabled(
            in_b=(f"addr add {STRANGER[outer]} dev eth0 nodad", "link set eth0 gso_max_segs 1")
        )
        self.inside = Namespace()
        self.near, self.far, self.tunnel = self.a.rtnl(), b.rtnl(), self.inside.rtnl()
        # Otherwise veth leaves GRO out.
        self.far.set_offload("eth0", "tso", False)

        elsewhere = rtnl.u32(rtnl.IFLA_NET_NS_FD, self.inside.fd)
        self.near.add("t0", self.settings(roaming=None), elsewhere, up=True)
        if framing is ETHERNET:
            # The core would count a frame of an unknown protocol as dropped, too.
            self.inside.ip(
                f"link set t0 address {modes.MAC[INNER_A[4]]}", "link add sink up type dummy"
            )
            self.inside.run("tc -batch -", SWALLOW)
        self.tunnel.add_address(self.tunnel.get("t0").index, INBOX, 32)
        self.inbox = self.inside.udp(INBOX, 9)
        self.senders = [b.udp(addresses[outer]) for addresses in (OUTER_B, STRANGER)]
        for sender in self.senders:
            sender.connect((OUTER_A[outer], PORT))
        self.flush()

    def settings(self, roaming):
        peer = OUTER_B[self.outer]
        name, bits = ("remote", 32) if self.outer == 4 else ("remote6", 128)
        values = {name: rtnl.address(peer), "port": PORT, "roaming": bool(roaming)}
        if roaming:
            values["roam_from"] = rtnl.ANY if roaming == "any" else rtnl.prefix(peer, bits)
        if self.framing is EXTERNAL:
            values = {"port": PORT, "external": 1}
        elif self.framing is not BARE:
            values |= {"key": KEY, "mode": self.framing is ETHERNET}
        return rtnl.udptun(rtnl.settings(**values))

    def set_mode(self, mode):
        self.near.set_offload("eth0", "gro", mode.gro)
        self.tunnel.set_offload("t0", "gro", mode.gro)
        self.far.set_offload("eth0", "sg", mode.in_fragments)
        self.tunnel.set("t0", self.settings(mode.roaming))

    def send(self, train):
        tos = (socket.IPPROTO_IP, socket.IP_TOS)
        if self.outer == 6:
            tos = (socket.IPPROTO_IPV6, socket.IPV6_TCLASS)
        control = [
            (socket.SOL_UDP, rig.UDP_SEGMENT, struct.pack("H", train.size)),
            (*tos, struct.pack("i", train.ecn)),
        ]
        self.senders[train.stranger].sendmsg([train.data], control)

    def flush(self):
        """Send a keepalive, and a good packet, and wait for that to come out."""
        self.senders[0].send(self.framing.keepalive)
        self.senders[0].send(self.framing.wrap(MARKER))
        self.inbox.recv(100)
        return {"keepalive": 1, "delivered": 1}

    def counters(self):
        stats = memoryview(self.tunnel.get("t0").attrs[rtnl.IFLA_STATS64]).cast("Q")
        outside, inside = self.a.snmp(), self.inside.snmp()
        return Counter(
            **{name: stats[index] for name, index in STATS.items()},
            offered=outside["UdpInDatagrams"] + outside["Udp6InDatagrams"],
            delivered=sum(inside[ip + name] for ip in ("IpExt", "Ip6") for name in ARRIVALS),
        )

    def feed(self, trains, mode, merged_drops=False):
        """Send trains, and check the counters. Return the fates, and the packets after GRO."""
        self.set_mode(mode)
        before, expected, seen = self.counters(), Counter(), Counter()
        trains = iter(trains)
        while window := list(itertools.islice(trains, WINDOW)):
            for train in window:
                self.send(train)
                expected.update(fates(train, self.framing, mode.roaming))
            expected.update(self.flush())
        # Not every frame reaches IP, and GRO makes one packet of many.
        exact = [] if self.framing is ETHERNET else ["delivered"]
        exact += [] if merged_drops else ["rx_dropped", "rx_length", "rx_frame"]
        packets = None if mode.gro else expected["delivered"] + expected["keepalive"]

        def adds_up():
            nonlocal seen
            seen = self.counters() - before
            return (
                all(seen[name] == expected[name] for name in exact)
                and packets in (None, seen["rx_packets"])
                and seen["rx_errors"] == seen["rx_length"] + seen["rx_frame"]
                and seen["offered"] == seen["rx_packets"] + seen["rx_errors"] + seen["rx_dropped"]
            )

        try:
            rig.wait_for(adds_up, "the counters")
        except KsftFailEx:
            raise KsftFailEx(f"SEED={SEED}, {mode}:\nexpected {expected}\nseen {seen}") from None
        return expected, seen


def check_merged_drops(subject):
    """Datagrams that GRO has merged are one packet, whether it is received or dropped."""
    stream = framed(subject.framing, template(4, True, 84), 84)
    trains = [Train(*stream, wire.CE, False), Train(*stream, wire.NOT_ECT, True)]
    _, seen = subject.feed(trains, Mode(True, True, None), merged_drops=True)
    knows_its_peer = subject.framing is not EXTERNAL
    ksft_eq((seen["rx_frame"] > 0, seen["rx_dropped"] > 0), (True, knows_its_peer), seen)
    ksft_lt(seen["offered"], TRAIN)


@ksft_variants(modes.variants((BARE, 4), (BARE, 6), (KEYED, 4), (ETHERNET, 6), (EXTERNAL, 6)))
def test_datagrams(framing, outer):
    seed = f"{SEED} {outer} {type(framing).__name__}"
    rng, subject = random.Random(seed), Subject(framing, outer)
    mixes = [
        Mode(gro, in_fragments, roaming)
        for gro, in_fragments in itertools.product((False, True), repeat=2)
        for roaming in (None, "any" if gro == in_fragments else "peer")
    ]
    batches, trains_each = (mixes * 5, 80 // STRESS_DIVISOR) if STRESS else (mixes, 2)
    total, merged = Counter(), 0
    for number, mode in enumerate(batches, 1):
        # One valid train shows that GRO is as the mode says.
        stream = framed(framing, template(rng.choice([4, 6]), True, 84), 84)
        others = (random_train(rng, framing) for _ in range(trains_each))
        trains = itertools.chain([Train(*stream, wire.NOT_ECT, False)], others)
        expected, seen = subject.feed(trains, mode)
        ksft_eq(seen["offered"] < sum(expected.values()), mode.gro, f"SEED={SEED}, {mode}: merging")
        total += expected
        merged += sum(expected.values()) - seen["offered"]
        if number % 4 == 0:
            ksft_pr(f"SEED={SEED}: {number * trains_each * TRAIN} random and mutated datagrams")
    check_merged_drops(subject)
    ksft_pr(f"{sum(total.values())} in all, {merged} merged into another:", dict(total))
