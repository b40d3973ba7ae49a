#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# slow guests: sites
"""Tunnels that share a port, and the sites at their far ends."""

# pylint: disable=missing-function-docstring

import contextlib
import socket

import rig
import rtnl
import wire
from icmp import ONLY_MARKED, TOO_BIG, Probe
from ksft import KsftNamedVariant, ksft_eq, ksft_ge, ksft_in, ksft_ne, ksft_true, ksft_variants
from peers import peer_of
from rig import FAR_B, INNER_A, INNER_B, OUTER, OUTER_A, OUTER_B, PORT, tunnel, wait_for

SECOND_A = {4: "192.0.2.9", 6: "2001:db8::9"}
SECOND_B = {4: "192.0.2.3", 6: "2001:db8::3"}
PACKET = wire.udp_packet(INNER_B[4], INNER_A[4], 9, b"hello")


def add(dev, words):
    return f"link add {dev} up type udptun port {PORT} {words}"


def more(dev, addrs):
    return [f"addr add {address} dev {dev} nodad" for address in addrs.values()]


def sockets(ns):
    """Return the drops of each socket on the port."""
    rows = (row.split() for table in ("udp", "udp6") for row in ns.proc(table)[1:])
    return [int(row[-1]) for row in rows if row[1].endswith(f":{PORT:04X}")]


class Hub:
    """Tunnels t0, t1 and so on in A, which has a second address, as B has."""

    def __init__(self, *words):
        rig.stay_on_one_cpu()
        tunnels = [add(f"t{n}", each) for n, each in enumerate(words)]
        self.a, self.b = rig.cabled([*tunnels, *more("eth0", SECOND_A)], more("eth0", SECOND_B))

    def site(self, local, hub=None):
        sock = self.b.udp(local)
        sock.connect((hub or OUTER_A[6 if ":" in local else 4], PORT))
        return sock

    def tally(self):
        tally = {"socket": sum(sockets(self.a))}
        for dev, counters in self.a.devices().items():
            if dev.startswith("t") and dev[1:].isdigit():
                tally |= {dev: counters["rx_packets"]}
                tally |= {f"{dev} {kind}": counters[f"rx_{kind}"] for kind in ("dropped", "errors")}
        return tally

    def fate(self, site, payload):
        """Send a datagram, and return the names of the counters that it moves."""
        before = self.tally()
        site.send(payload)
        wait_for(lambda: self.tally() != before, "its fate")
        return sorted(name for name, count in self.tally().items() if count != before[name])

    def sent_by(self, dev, site):
        """Send a packet into a tunnel, and return what arrives at a site."""
        with self.a.socket(socket.AF_PACKET) as raw:
            raw.sendto(PACKET, (dev, wire.ETHERTYPE[4]))
        return site.recv(100)


def test_keys_share_a_socket():
    keys = 0, 1001, 2**32 - 1
    hub = Hub(*(f"key {key} roaming" for key in keys))
    ksft_eq(len(sockets(hub.a)), 1)
    sites = [hub.site(address) for address in (OUTER_B[4], OUTER_B[4], OUTER_B[6])]

    def check(*numbers):
        for n in numbers:
            ksft_eq(hub.sent_by(f"t{n}", sites[n]), wire.gre(keys[n], PACKET))

    for n, key in enumerate(keys):
        ksft_eq(hub.fate(sites[n], wire.gre(key, PACKET)), [f"t{n}"])
    check(0, 1, 2)
    sites[1] = hub.site(SECOND_B[6], SECOND_A[6])
    ksft_eq(hub.fate(sites[1], wire.gre(1001)), ["t1"])
    check(0, 1, 2)

    # The socket is no more the first tunnel's than any other's.
    hub.a.ip("link del t0")
    ksft_eq(hub.fate(sites[0], wire.gre(0, PACKET)), ["socket"])
    check(1, 2)
    hub.a.ip("link del t2")
    ksft_eq(hub.fate(sites[1], wire.gre(1001, PACKET)), ["t1"])
    hub.a.ip("link del t1")
    ksft_true(hub.a.port_is_free())


def test_table_grows_and_shrinks():
    hub = Hub("key 0 roaming")
    requests, site = hub.a.rtnl(), hub.site(OUTER_B[4])
    with rig.repeating(lambda: site.send(wire.gre(0))):
        for key in range(1, 40):
            requests.add(f"k{key}", rtnl.udptun(rtnl.settings(port=PORT, key=key, roaming=1)))
        hub.a.ip(*(f"link set k{key} group 5" for key in range(1, 39)), "link del group 5")
    requests.set("k39", up=True)
    site.send(wire.gre(39))
    wait_for(lambda: hub.a.counters("k39")["rx_packets"], "the last key")
    ksft_eq(sockets(hub.a), [0])


@ksft_variants(OUTER)
def test_what_a_peer_may_send(outer):
    """RFC 8086 lets it add a checksum and a sequence number, and choose any source port."""
    hub = Hub(f"key 7 remote {OUTER_B[outer]}")
    hub.a.ip(*rig.addresses("t0", INNER_A))
    inbox = hub.a.udp(INNER_A[4], 9)
    for options in {"checksum": True}, {"sequence": 9}, {"checksum": True, "sequence": 0}:
        site = hub.site(OUTER_B[outer])
        ksft_eq(hub.fate(site, wire.gre(7, **options)), ["t0"], options)
        site.send(wire.gre(7, PACKET, **options))
        ksft_eq(inbox.recv(10), b"hello", options)
    damaged = wire.gre(7, PACKET, checksum=True)[:-1] + b"!"
    ksft_eq(hub.fate(site, damaged), ["t0 errors"])
    ksft_eq(hub.fate(hub.site(SECOND_B[outer]), wire.gre(7, PACKET)), ["t0 dropped"])


def test_strays_change_nothing():
    reasons = rig.DropReasons()
    hub = Hub("key 7 roaming", "key 8 roaming timeout 9")
    site, stranger = hub.site(OUTER_B[4]), hub.site(SECOND_B[4])
    hub.fate(site, wire.gre(7))

    good = wire.gre(8, PACKET)
    unknown = [1 << bit for bit in range(16) if bit not in (12, 15)]
    strays = [(0x2000 ^ flag).to_bytes(2, "big") + good[2:] for flag in unknown]
    strays += [wire.gre(9, PACKET), wire.gre(9), PACKET, b"", good[:3], good[:7]]
    for payload in strays:
        ksft_eq(hub.fate(stranger, payload), ["socket"], payload)
    frame = wire.frame("00:00:5e:00:53:02", "00:00:5e:00:53:01", PACKET)
    for protocol, payload in (0, PACKET), (0x86DD, PACKET), (0x8847, PACKET), (0x6558, frame):
        ksft_eq(hub.fate(stranger, wire.gre(8, payload, protocol)), ["t1 dropped"], protocol)
    for payload in good[:8], good[:-1]:
        ksft_eq(hub.fate(stranger, payload), ["t1 errors"])

    ksft_eq((peer_of(hub.a), peer_of(hub.a, "t1")), (site.getsockname(), None))
    ksft_in("NO-CARRIER", hub.a.link("t1")["flags"])
    ksft_ge(reasons.seen()["NO_SOCKET"], 2)
    ksft_in(f",d{len(strays)})", hub.a.run(f"ss -uam sport = {PORT}").stdout)

    hub.a.ip("link del t1")
    ksft_eq(hub.fate(stranger, good), ["socket", "t0 dropped"])


@ksft_variants(OUTER)
def test_remotes_share_a_socket(outer):
    hub = Hub(f"remote {OUTER_B[outer]}", f"remote {SECOND_B[outer]}")
    ksft_eq(len(sockets(hub.a)), 1)
    for dev, address in ("t0", OUTER_B[outer]), ("t1", SECOND_B[outer]):
        ksft_eq(hub.fate(hub.site(address), PACKET), [dev])
        ksft_eq(hub.sent_by(dev, hub.b.udp(address, PORT)), PACKET)
    hub.a.ip(f"link set t1 type udptun remote {SECOND_A[outer]}")
    ksft_eq(hub.fate(hub.site(SECOND_B[outer]), PACKET), ["socket"])


def test_sockets_of_one_port():
    """UDP gives a datagram to the closest socket, though its key may be on another."""
    hub = Hub(
        "key 0 roaming",
        f"key 1 remote {OUTER_B[4]}",
        f"key 2 roaming local {OUTER_A[4]}",
        f"key 2 roaming local {SECOND_A[4]}",
        "key 4 roaming dev eth0",
        "key 5 roaming dev lo",
    )
    first, second = (hub.site(OUTER_B[4], address[4]) for address in (OUTER_A, SECOND_A))
    over_ipv6 = hub.site(OUTER_B[6])
    for site, fates in (
        (first, ["t0", "t1", "t2", None, "t4", None]),
        (second, ["t0", "t1", "t3", None, "t4", None]),
        (over_ipv6, ["t0", None, None, None, "t4", None]),
    ):
        for key, dev in enumerate(fates):
            ksft_eq(hub.fate(site, wire.gre(key, PACKET))[0], dev or "socket", (key, fates))

    # While they overlapped, all had offered to share the port.
    sock = hub.a.socket(socket.AF_INET)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    with contextlib.suppress(OSError):
        sock.bind((OUTER_A[4], PORT))
    ksft_eq(sock.getsockname()[1], 0)

    hub.a.ip("link del t2", "link del t5", "link del t0")
    ksft_eq(hub.fate(second, wire.gre(1, PACKET)), ["t1"])
    ksft_eq(len(sockets(hub.a)), 3)


def test_zero_checksums_are_each_tunnels_choice():
    hub = Hub("key 0 roaming udp6zerocsumrx", f"key 1 roaming local {OUTER_A[6]}")
    site = hub.site(OUTER_B[6])
    site.setsockopt(socket.SOL_UDP, rig.UDP_NO_CHECK6_TX, 1)
    ksft_eq(hub.fate(site, wire.gre(0, PACKET)), ["t0"])
    ksft_eq(hub.fate(site, wire.gre(1, PACKET)), ["socket", "t1 dropped"])
    hub.a.ip("link del t0")
    site.send(wire.gre(1, PACKET))
    wait_for(lambda: hub.a.snmp()["Udp6InCsumErrors"], "the socket to refuse it")


@ksft_variants(OUTER)
def test_marks_are_each_tunnels_choice(outer):
    """The route that learns the path's MTU is not that of the tunnel that opened the socket."""
    words = f"remote {FAR_B[outer]}"
    a, _, b = rig.routed(
        [add("other", f"{words} key 2"), *tunnel(f"{words} key 1 fwmark 7", INNER_A)],
        ["link set eth1 mtu 1400"],
        tunnel(f"remote {OUTER_A[outer]} key 1", INNER_B),
    )
    # The two tables must not share a next hop, which is where an MTU is kept.
    a.ip(f"route add {FAR_B[outer]} via {OUTER_B[outer]} table 7")
    a.run(f"ip -{outer} rule add fwmark 7 table 7")
    a.run("nft -f -", ONLY_MARKED)
    rig.echo(a, b, INNER_B[4])
    for inner, refused_here in (4, 0), (6, 1):
        ksft_eq(Probe(a, inner).error_for(1420), (TOO_BIG[inner], 1392 - rig.OVERHEAD[outer]))
        ksft_eq(a.counters()["tx_errors"], refused_here)


def test_errors_stay_on_their_device():
    """An error about key 7 comes to a socket that lacks that key, while another device's has it."""
    remote = f"remote {OUTER_B[4]}"
    a, b = rig.cabled(
        [
            "link add eth1 up type dummy",
            "route add default dev eth1",
            add("t1", f"key 1 {remote} dev eth0"),
            *tunnel(f"key 7 {remote} dev eth1 local {OUTER_A[4]}", INNER_A),
        ]
    )
    inner = wire.udp_packet(INNER_A[4], INNER_B[4], 9, b"x")
    quote = wire.udp_packet(OUTER_A[4], OUTER_B[4], PORT, wire.gre(7, inner))
    closed_port = bytes([3, 3]) + wire.checksum(bytes([3, 3]) + quote) + bytes(4) + quote
    raw = b.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)

    def errors_passed_on():
        before = a.snmp()
        raw.sendto(closed_port, (OUTER_A[4], 0))
        rig.echo(b, a, OUTER_A[4])
        return (a.snmp() - before)["IcmpOutDestUnreachs"]

    rig.stay_on_one_cpu()
    ksft_eq(errors_passed_on(), 0)
    a.ip("link set t0 type udptun nodev")
    ksft_eq(errors_passed_on(), 1)


def test_refusals():
    ns = rig.Namespace()
    remote = f"remote {OUTER_B[4]}"
    present = {
        "keyed": "port 1 key 7 roaming",
        "fixed": f"port 2 {remote}",
        "roams": "port 3 roaming from any",
        "each": "port 4 external",
        "t0": f"port 5 {remote}",
    }
    ns.ip(*(f"link add {dev} type udptun {words}" for dev, words in present.items()))
    cases = {
        f"port 1 key 7 {remote}": "key is already in use",
        f"port 1 key 0.0.0.7 {remote} local {OUTER_A[4]}": "key is already in use",
        f"port 1 {remote}": "a tunnel that has a key",
        f"port 2 key 7 {remote}": "a tunnel that has no key",
        f"port 2 key 7 remote {OUTER_B[6]}": "a tunnel that has no key",
        f"port 2 dstport 9 {remote}": "the same remote",
        f"port 2 remote {SECOND_B[4]} roaming from any": "roaming shares one only with a key",
        f"port 3 {remote}": "roaming shares one only with a key",
        "port 1 remote any external": "external needs one to itself",
        f"port 4 key 7 {remote}": "external needs one to itself",
        f"port 9 {remote} mode ethernet": "mode ",
        "port 9 key 7 roaming srcport 10 20": "srcport cannot go with roaming",
        "port auto remote any key 7 roaming dstport 9": "auto with remote and dstport",
        **{
            f"port 9 external {words}": f"external cannot go with {words.split()[0]}"
            for words in ("key 1", "roaming", "keepalive 1", "timeout 1")
        },
        f"port 9 external {remote}": "external cannot go with remote",
    }

    def state():
        return ns.run("ip -details link show type udptun").stdout, ns.proc("udp"), ns.proc("udp6")

    before = state()
    for command in "link add t1", "link set t0":
        blank = " remote any" * ("set" in command)
        lines = (f"{command} type udptun {w}{blank * ('remote' not in w)}" for w in cases)
        for (words, message), error in zip(cases.items(), ns.ip_errors(*lines)):
            ksft_in(message, error or "", f"{command} {words}")
    ksft_in("from any", ns.ip_errors("link set keyed type udptun nokey")[0] or "")
    ksft_eq(state(), before)


def test_new_key_forgets_the_peer():
    """It may be meant for another site."""
    hub = Hub("key 1 roaming timeout 60", "key 9 roaming")
    site = hub.site(OUTER_B[4])
    hub.fate(site, wire.gre(1))
    hub.a.ip("link set t0 type udptun key 2")
    ksft_eq((peer_of(hub.a), hub.a.settings().get("last_heard")), (None, None))
    ksft_eq(hub.fate(site, wire.gre(1)), ["socket"])
    ksft_eq(hub.fate(site, wire.gre(2)), ["t0"])


def test_key_comes_and_goes_under_traffic():
    a, b = rig.tunnelled()

    def change():
        for words, mtu in ("key 1", 1464), ("key 2", 1464), ("nokey", 1472):
            for ns in a, b:
                ns.ip(f"link set t0 type udptun {words}")
            rig.echo(a, b, INNER_B[4])
            ksft_eq((rtnl.mtu_of(a.rtnl().get("t0")), len(sockets(a))), (mtu, 1))

    sender = a.udp_to(INNER_B[4])
    with rig.repeating(lambda: sender.send(bytes(100))):
        rig.transfer(a, b, INNER_B[4], 600_000, midway=change)


def test_kernel_chooses_the_port():
    site = f"link add t0 type udptun remote {OUTER_A[4]} dstport {PORT} key 1"
    a, b = rig.cabled(tunnel("key 1 roaming", INNER_A), [site, *rig.addresses("t0", INNER_B)])
    ports = []
    for words in "ttl 9", "fwmark 1 local 192.0.2.2", "port AUTO":
        b.ip(f"link set t0 type udptun {words}")
        rig.echo(b, a, INNER_A[4])
        ports.append(b.settings()["port"])
        ksft_eq(peer_of(a), (OUTER_B[4], ports[-1]))
    ksft_eq(ports[1], ports[0])
    ksft_ne(ports[2], ports[1])
    ksft_ge(min(ports), 32768)


def test_kernel_chooses_one_port_twice():
    """It may, for two addresses. Each socket is still open to more keys."""
    ns = rig.Namespace()
    ns.sysctl({"ipv4/ip_local_port_range": f"{PORT} {PORT}"})
    for key, port in enumerate(["auto", PORT]):
        for n, local in enumerate([OUTER_A[4], SECOND_A[4]]):
            words = f"local {local} remote {OUTER_B[4]} port {port} dstport 9 key {key}"
            ns.ip(f"link add t{key}{n} type udptun {words}")
    ksft_eq(len(sockets(ns)), 2)


@ksft_variants(
    [
        KsftNamedVariant(f"{kind}_{way}", kind, mode, way == "download")
        for kind, mode in (("gre", "ip"), ("gretap", "ethernet"))
        for way in ("upload", "download")
    ]
)
def test_site_with_a_stock_kernel(kind, mode, download):
    """It is behind a NAT, whose mapping changes in the middle of a transfer."""
    rig.Namespace().run("modprobe fou")
    words = f"remote {FAR_B[4]} key 1002 ttl 64 encap fou encap-sport {PORT} encap-dport {PORT}"
    site, router, hub = rig.routed(
        [f"fou add port {PORT} ipproto 47", f"link add t0 type {kind} {words}"],
        in_b=[add("other", "key 1001 roaming"), *tunnel(f"key 1002 roaming mode {mode}", INNER_B)],
    )
    rig.masquerade(router, 40000)
    # As on real links, the NAT gets no checksum that is still to be computed.
    for ns in site, hub:
        ns.rtnl().set_offload("eth0", "tx", False)
    site.ip(*rig.addresses("t0", INNER_A))
    for inner in 4, 6:
        rig.echo(site, hub, INNER_B[inner])
    ksft_eq(peer_of(hub), (rig.FAR_ROUTER[4], 40000))
    wait_for(lambda: hub.link()["mtu"] == site.link()["mtu"], "the same MTU")

    def change_mapping():
        rig.masquerade(router, 40001)
        router.ip(f"addr del {rig.FAR_ROUTER[4]}/24 dev eth1", "addr add 203.0.113.9/24 dev eth1")

    # A site that only listens cannot be found again.
    chatter = site.udp_to(INNER_B[4])
    with rig.repeating(lambda: chatter.send(b"")) if download else contextlib.nullcontext():
        rig.transfer(site, hub, INNER_B[4], 400_000, midway=change_mapping, download=download)
    ksft_eq(peer_of(hub), ("203.0.113.9", 40001))
    ksft_eq((hub.checksum_errors(), hub.counters("other")["rx_packets"]), (0, 0))


if __name__ == "__main__":
    rig.main(globals())
