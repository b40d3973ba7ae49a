# SPDX-License-Identifier: GPL-2.0
"""Random attributes at newlink and changelink, against a model of what the manual promises."""

# pylint: disable=missing-function-docstring

import errno
import os
import random
from collections import Counter

import rtnl
from ksft import KsftFailEx, KsftNamedVariant, defer, ksft_eq, ksft_pr, ksft_variants
from rig import PORT, SEED, STRESS, STRESS_DIVISOR, Namespace
from rtnl import ANY, NUMBERS, SETTINGS, address, attr, prefix

TAKEN_PORT, LOOPBACK, OWN_INDEX = 7777, 1, 77
NOT_UNICAST = {
    4: [address("233.252.0.1"), address("255.255.255.255")],
    6: [address("ff02::1"), address("::ffff:192.0.2.1")],
}
LINK_LOCAL = address("fe80::1")
SWITCHES = [name for name in SETTINGS if name.startswith("udp_") or name.endswith("_inherit")]
SWITCHES += ["roaming", "ecn", "keyed", "external"]

IPV4 = [0, address("192.0.2.1"), address("192.0.2.2")] * 3 + NOT_UNICAST[4]
IPV6 = [0, address("2001:db8::1"), address("2001:db8::2"), LINK_LOCAL] * 3 + NOT_UNICAST[6]
GOOD_PREFIXES = [ANY, ANY, prefix("0.0.0.0", 0), prefix("192.0.2.2", 31), prefix("192.0.2.1", 32)]
GOOD_PREFIXES += [prefix("::", 0), prefix("2001:db8::", 29), prefix("2001:db8::1", 128)]
BAD_PREFIXES = [prefix("192.0.2.1", 31), prefix("192.0.2.0", 0), prefix("192.0.2.0", 33)]
BAD_PREFIXES += [prefix("2001:db8::", 28), prefix("2001:db8::", 129), prefix("::", 255)]
PORTS = [0, 1, PORT, PORT, 7000, TAKEN_PORT, 65535]
# The values at which something changes. Any but an address may also be random.
EDGES = {
    **{"local": IPV4, "remote": IPV4, "local6": IPV6, "remote6": IPV6},
    **dict.fromkeys(["port", "dstport", "srcport_min", "srcport_max"], PORTS),
    **dict.fromkeys(SWITCHES, [0, 1] * 8 + [2]),
    "link": [0, LOOPBACK] * 5 + [OWN_INDEX, 2**31 - 1, 2**31, 2**32 - 1],
    "roam_from": GOOD_PREFIXES * 3 + BAD_PREFIXES,
    "ttl": [0, 1, 255],
    "tos": [0, 0, 4, 0xFC, 1, 2],
    "df": [0, 1, 2, 3],
    "fwmark": [0, 2**32 - 1],
    **dict.fromkeys(["keepalive", "timeout"], [0, 0, 1, 65535, 65536]),
    "key": [0, 1, 2**32 - 1],
    "mode": [0, 1] * 4 + [2],
    "label": [0, 1, 2**20 - 1, 2**20],
    "label_policy": [0, 1, 2, 3],
}
GOOD_MTUS, BAD_MTUS = [68, 1280, 9000], [0, 67, 65536, 2**31]

ROAMING = {"port": PORT, "roaming": 1, "roam_from": ANY}
ETHERNET = {"port": PORT, "remote": IPV4[1], "key": 1, "keyed": 1, "mode": 1}
LABEL_FIXED = 1
OF_ONE_PEER = "keyed", "roaming", "keepalive", "timeout"
# A `dstport` of zero follows `port`.
DEFAULTS = dict.fromkeys(SETTINGS, 0) | {"df": 2, "udp_csum": 1, "ecn": 1, "roam_from": None}


class Request:
    """Random attributes. `given` is what they say, unless they are `malformed`."""

    def __init__(self, rng, **start):
        self.given, self.malformed = dict(start), False
        self.data = rtnl.settings(**start)
        for name in rng.choices(list(SETTINGS), k=rng.choice([0, 1, 1, 2, 2, 3, 4, 8, 30])):
            self.add(rng, name)
            if name == "srcport_min" and rng.random() < 0.8:
                self.add(rng, "srcport_max")
            if name == "roaming" and self.given.get(name) and rng.random() < 0.7:
                self.add(rng, "roam_from")
        # The core ignores an attribute whose length is impossible, and all after it.
        if rng.random() < 0.02:
            self.data += rng.choice([b"\0\0", b"\xff\xff"]) + rng.randbytes(rng.randint(2, 12))

        self.mtu = rng.choice(GOOD_MTUS * 2 + BAD_MTUS) if rng.random() < 0.1 else None
        self.attrs = [rtnl.udptun(self.data)]
        if self.mtu is not None:
            self.attrs.append(rtnl.u32(rtnl.IFLA_MTU, self.mtu))

    def add(self, rng, name):
        # Whether a later attribute hides a bad prefix is left open.
        if name == "roam_from" and self.given.get(name, ANY) not in GOOD_PREFIXES:
            return
        value = rng.choice(EDGES[name])
        if name != "roam_from" and EDGES[name] not in (IPV4, IPV6) and rng.random() < 0.1:
            value = rng.getrandbits(8 * SETTINGS[name][0])
        number, payload = NUMBERS[name], rtnl.encoded(name, value)
        size = len(payload)

        change = rng.randrange(50)
        if change == 0:
            unknown = rng.choice([0, len(NUMBERS) + 1, rtnl.NLA_TYPE_MASK])
            self.data += attr(unknown, payload)
            return
        elif change == 1 and name == "roam_from":
            value = payload = bytes(rng.choice([1, 4, 6, 16, 18, 300]))
        elif change == 1:
            wrong = rng.choice([0, size - 1, size + 1, size + 4, 300])
            payload, self.malformed = payload.ljust(wrong, b"\0")[:wrong], True
        elif change == 2:
            number, self.malformed = number | rtnl.NLA_F_NESTED, True
        elif change == 3:
            name = rng.choice(list(rtnl.STATE))
            self.data += attr(NUMBERS[name], bytes(rtnl.STATE[name][0]))
            self.malformed = True
            return
        self.malformed |= name in SWITCHES and value > 1
        self.given[name] = value
        self.data += attr(number, payload)

    def applied_to(self, old):
        """Return the settings after the request, or None if it must be refused."""
        given, new = self.given, dict(old)
        if self.malformed or self.mtu in BAD_MTUS or given.get("dstport") == 0:
            return None
        if ("srcport_min" in given) != ("srcport_max" in given):
            return None
        for end in ("local", "local6"), ("remote", "remote6"):
            if all(name in given for name in end):
                return None
            if any(name in given for name in end):
                new |= dict.fromkeys(end, 0)
        for field in "ttl", "tos":
            if field in given or given.get(f"{field}_inherit"):
                new[field] = new[f"{field}_inherit"] = 0
        if "key" in given:
            new["keyed"] = 1
        if "keyed" in given and given["keyed"] != new["keyed"]:
            if given["keyed"] or "key" in given:
                return None
            new["key"] = 0
        if "label" in given or "label_policy" in given:
            new["label"], new["label_policy"] = 0, given.get("label_policy", LABEL_FIXED)
            if ("label" in given) != (new["label_policy"] == LABEL_FIXED):
                return None
        new |= given
        if new["mode"] != old["mode"] and old is not DEFAULTS:
            return None
        if not new["roaming"] and "roam_from" not in given:
            new["roam_from"] = None
        elif new["roam_from"] is None and new["keyed"]:
            new["roam_from"] = ANY
        elif old["keyed"] > new["keyed"] and "roam_from" not in given:
            new["roam_from"] = new["roam_from"] or None
        return new if is_valid(new) else None


def is_valid(new):
    ipv4, ipv6 = {new["local"], new["remote"]} - {0}, {new["local6"], new["remote6"]} - {0}
    roam_from, remote = new["roam_from"], new["remote"] or new["remote6"]
    return all(
        (
            roam_from in (GOOD_PREFIXES if new["roaming"] else [None]),
            not (roam_from and (ipv6 if len(roam_from) == 5 else ipv4)),
            new["port"] != TAKEN_PORT and (new["port"] or (remote and new["dstport"])),
            remote or new["roaming"] or new["external"],
            not (new["external"] and (remote or any(new[name] for name in OF_ONE_PEER))),
            new["mode"] == 0 or (new["mode"] == 1 and (new["keyed"] or new["external"])),
            not (new["roaming"] and new["srcport_min"]),
            new["label"] < 2**20 and new["label_policy"] <= 2 and new["timeout"] <= 65535,
            not (ipv4 and ipv6),
            ipv4.isdisjoint(NOT_UNICAST[4]) and ipv6.isdisjoint(NOT_UNICAST[6]),
            new["link"] == LOOPBACK or (new["link"] == 0 and LINK_LOCAL not in ipv6),
            not (new["ttl"] and new["ttl_inherit"]) and not (new["tos"] and new["tos_inherit"]),
            new["tos"] & 3 == 0 and new["df"] <= 2 and new["keepalive"] <= 65535,
            0 < new["srcport_min"] <= new["srcport_max"]
            or new["srcport_min"] == new["srcport_max"] == 0,
        )
    )


class Subject:
    """A namespace with no way out, in which one port is taken."""

    def __init__(self):
        ns = Namespace()
        ns.udp("::", TAKEN_PORT)
        self.rtnl = ns.rtnl()
        with ns.entered():
            self.tables = [open(f"/proc/thread-self/net/{name}", "rb") for name in ("udp", "udp6")]
        for table in self.tables:
            defer(table.close)
        self.outcomes = Counter()
        self.state = self.observe()

    def observe(self):
        """Return the tunnel's settings and MTU, and the UDP sockets, each with its inode."""
        tables = (os.pread(table.fileno(), 4096, 0).splitlines()[1:] for table in self.tables)
        sockets = [(row.split()[1], row.split()[9]) for rows in tables for row in rows]
        try:
            link = self.rtnl.get("t0")
        except OSError as error:
            if error.errno != errno.ENODEV:
                raise
            return None, None, sockets
        return rtnl.settings_of(link), rtnl.mtu_of(link), sockets

    def submit(self, send, request, old):
        """Check that the kernel does as the model says. Return the new settings, if any."""
        new, before, refusal = request.applied_to(old), self.state, None
        try:
            send("t0", *request.attrs)
        except OSError as error:
            refusal = error
        self.state = settings, mtu, sockets = self.observe()

        if new is None:
            right = refusal and refusal.strerror and self.state == before
        else:
            if not new["port"] and not refusal:
                new["port"] = settings["port"] or "one that the kernel has chosen"
            ports = sorted(int(local[-4:], 16) for local, _ in sockets)
            right = (
                not refusal
                and settings == new | {"dstport": new["dstport"] or new["port"]}
                and request.mtu in (None, mtu)
                and ports == sorted([TAKEN_PORT, settings["port"]])
            )
        if not right:
            raise KsftFailEx(
                f"SEED={SEED}, request {sum(self.outcomes.values())}: {vars(request)}\n"
                f"before: {before}\nexpected: {new or 'a refusal with a message, and no change'}\n"
                f"refusal: {refusal}\nafter: {self.state}"
            )
        self.outcomes[refusal.strerror if refusal else "accepted"] += 1
        if sum(self.outcomes.values()) % 250 == 0:
            ksft_pr(f"SEED={SEED}: {sum(self.outcomes.values())} requests")
        return new

    def wants_more(self, count):
        """Go on for `count` requests, and until some were accepted and some refused."""
        return sum(self.outcomes.values()) < count or not 0 < self.outcomes["accepted"] < count

    def report(self):
        total, accepted = sum(self.outcomes.values()), self.outcomes.pop("accepted")
        ksft_pr(f"{total} requests: {accepted} accepted; {len(self.outcomes)} kinds of refusal")


def test_newlink():
    rng, subject = random.Random(SEED), Subject()
    empty = subject.state
    while subject.wants_more(1000 // STRESS_DIVISOR if STRESS else 30):
        start = {"port": PORT, "remote": IPV4[1]}, ROAMING, ETHERNET, {}
        request = Request(rng, **rng.choices(start, [4, 4, 3, 1])[0])
        if subject.submit(subject.rtnl.add, request, DEFAULTS):
            subject.rtnl.delete("t0")
            subject.state = subject.observe()
            ksft_eq(subject.state, empty, f"SEED={SEED}: something outlived the tunnel")
    subject.report()


@ksft_variants([KsftNamedVariant("ip", ROAMING), KsftNamedVariant("ethernet", ETHERNET)])
def test_changelink(start):
    rng, subject = random.Random(SEED), Subject()
    subject.rtnl.add("t0", rtnl.udptun(rtnl.settings(**start)), up=True, index=OWN_INDEX)
    subject.state, settings = subject.observe(), DEFAULTS | start
    while subject.wants_more(4500 // STRESS_DIVISOR if STRESS else 80):
        settings = subject.submit(subject.rtnl.set, Request(rng), settings) or settings
    subject.report()
