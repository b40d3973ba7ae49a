#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# slow guests: sites
"""Creating, changing, showing and deleting tunnels."""

# pylint: disable=missing-function-docstring

import functools
import json
import os
import socket
import struct
import subprocess
from pathlib import Path

import rig
import rtnl
import wire
from ksft import (
    KsftNamedVariant,
    KsftSkipEx,
    NlError,
    RtnlFamily,
    defer,
    ksft_eq,
    ksft_in,
    ksft_not_in,
    ksft_raises,
    ksft_true,
    ksft_variants,
)
from rig import INNER_A, INNER_B, OUTER_A, OUTER_B, PORT, Namespace, ends, tunnel, wait_for

MODULE = Path("/sys/module/rust_udptun/initstate")
A_TO_B = ends(OUTER_A[4], OUTER_B[4])
B_TO_A = ends(OUTER_B[4], OUTER_A[4])
NLM_F_CREATE_EXCL = [0x400, 0x200]

DEFAULTS = {
    "mode": "ip",
    "ttl": "auto",
    "df": "inherit",
    "udpcsum": True,
    "udp6zerocsumtx": False,
    "udp6zerocsumrx": False,
    "ecn": True,
    "external": False,
    "roaming": False,
}
# All that go together. The tests add srcport and external.
ALL_WORDS = (
    "local 192.0.2.1 remote 192.0.2.2 port 7000 dstport 7001 key 1001 mode ip dev lo ttl 9 "
    "tos 0x28 df set flowlabel 0xabcde fwmark 0x2a keepalive 25 timeout 75 noudpcsum "
    "udp6zerocsumtx udp6zerocsumrx noecn noexternal roaming from 192.0.2.0/24"
)
ALL_SETTINGS = {
    "local": "192.0.2.1",
    "remote": "192.0.2.2",
    "port": 7000,
    "dstport": 7001,
    "key": 1001,
    "mode": "ip",
    "dev": "lo",
    "ttl": 9,
    "tos": "0x28",
    "df": "set",
    "flowlabel": "0xabcde",
    "fwmark": "0x2a",
    "keepalive": 25,
    "timeout": 75,
    "udpcsum": False,
    "udp6zerocsumtx": True,
    "udp6zerocsumrx": True,
    "ecn": False,
    "external": False,
    "roaming": True,
    "from": "192.0.2.0/24",
}

# Words that are wrong for a tunnel from 192.0.2.1 to 192.0.2.2, and what the kernel says.
REFUSED = {
    "port 0": "port must be",
    "port 7777": "port is already in use",
    "dstport 0": "dstport must be",
    "srcport 9 8": "srcport must be",
    "srcport 0 8": "srcport must be",
    "remote any": "remote is required",
    "remote 2001:db8::2": "local and remote must be of the same",
    "local 2001:db8::1": "local and remote must be of the same",
    "remote 233.252.0.1": "remote must be a unicast",
    "remote 255.255.255.255": "remote must be a unicast",
    "remote ff02::1": "remote must be a unicast",
    "remote ::ffff:192.0.2.2": "remote must be a unicast",
    "local 233.252.0.1": "local must be a unicast",
    "local fe80::1": "local is link-local, so dev",
    "remote fe80::2": "remote is link-local, so dev",
    "tos 0x29": "tos must have",
    "keepalive 65536": "keepalive must be 0 to 65535",
    "timeout 65536": "timeout must be 0 to 65535",
    "flowlabel 100000": "flowlabel must be",
    "mode ethernet": "mode ",
    "srcport 1 2 roaming from any": "srcport cannot go with roaming",
    "roaming": "from PREFIX",
    "roaming keepalive 1": "from any",
    "from any": "roaming",
    "from 192.0.2.0/24 noroaming": "roaming",
    "from 192.0.2.1/24 roaming": "beyond its length",
    "from 2001:db8::/32 roaming": "family",
}
# Values that ip itself refuses, and the limit that it names.
MISTYPED = {
    "port 65536": "1 to 65535",
    "srcport 100-200": "two ports",
    "ttl 256": "1 to 255",
    "tos 100": "00 to fc",
    "df maybe": '"set"',
    "fwmark 7/7": "0 to 0xffffffff",
    "keepalive 25s": "0 to 65535 seconds",
    "remote 192.0.2": "address",
    "from 192.0.2/24": "a prefix",
    "from 192.0.2.0/33": "/32",
    "from 2001:db8::/": "/128",
    "key 4294967296": "0 to 4294967295",
    "key -1": "0 to 4294967295",
    "key 1.2.3": "dotted",
    "mode tap": '"ethernet"',
    "timeout 1m": "0 to 65535 seconds",
    "flowlabel none": "0 to 0xfffff",
    "bogus": "unknown option",
}


def settings(ns, dev="t0"):
    return {word: value for word, value in ns.settings(dev).items() if word not in rtnl.STATE}


def rmmod():
    if not MODULE.exists():
        raise KsftSkipEx("the driver is built in")
    subprocess.run(["rmmod", "rust_udptun"], check=True)


def test_loads_on_demand():
    ns = Namespace()
    ns.ip(f"link add t0 type udptun port {PORT} roaming from any")
    rmmod()
    ksft_not_in("t0", ns.devices())
    ns.ip(f"link add t0 type udptun port {PORT} roaming from any")
    ksft_true(MODULE.exists())


def test_defaults():
    ns = Namespace()
    ns.ip(f"link add t0 type udptun port {PORT} remote 192.0.2.2")
    link = ns.link()
    expected = DEFAULTS | {"remote": "192.0.2.2", "port": PORT, "dstport": PORT}
    expected |= {"peer": "192.0.2.2", "peer_port": PORT, "moves": 0}
    ksft_eq(link["linkinfo"], {"info_kind": "udptun", "info_data": expected})
    ksft_eq(link["link_type"], "none")
    ksft_eq(set(link["flags"]), {"POINTOPOINT", "MULTICAST", "NOARP"})


def test_every_word():
    ns = Namespace()
    ns.ip(
        f"link add t0 type udptun {ALL_WORDS}",
        "link add t1 type udptun port 1 remote 2001:db8::2",
    )
    ksft_eq(settings(ns), ALL_SETTINGS)
    ksft_in(f"udptun {ALL_WORDS} ", ns.run("ip -details link show t0").stdout)

    ns.ip("link del t0", f"link set t1 type udptun {ALL_WORDS}")
    ksft_eq(settings(ns, "t1"), ALL_SETTINGS)

    inherited = dict.fromkeys(["ttl", "tos", "flowlabel"], "inherit")
    ns.ip("link set t1 type udptun ttl inherit tos inherit flowlabel inherit")
    ksft_eq(settings(ns, "t1"), ALL_SETTINGS | inherited)

    ns.ip("link set t1 type udptun noroaming srcport 100 200")
    ksft_eq(ns.settings("t1")["srcport"], {"min": 100, "max": 200})
    ns.ip(
        "link set t1 type udptun local any srcport 0 0 nodev ttl auto tos 0 df inherit fwmark 0 "
        "keepalive 0 udpcsum noudp6zerocsumtx noudp6zerocsumrx ecn nokey timeout 0 flowlabel auto"
    )
    ksft_eq(settings(ns, "t1"), DEFAULTS | {"remote": "192.0.2.2", "port": 7000, "dstport": 7001})
    ksft_in("from PREFIX", ns.ip_errors("link set t1 type udptun roaming")[0] or "", "forgotten")


def test_values_in_any_letter_case():
    cases = {
        "tos ef": {"tos": "0xb8"},
        "tos Af11 df SET ttl Inherit": {"tos": "0x28", "df": "set", "ttl": "inherit"},
        "tos DEFAULT df Unset ttl AUTO local ANY": {"tos": None, "df": "unset", "ttl": "auto"},
        "tos INHERIT fwmark 0XAB roaming from Any": {
            "tos": "inherit",
            "fwmark": "0xab",
            "from": "any",
        },
        "key 0XFF mode IP flowlabel Inherit": {"key": 255, "mode": "ip", "flowlabel": "inherit"},
        "key 1.2.3.4 flowlabel ABC": {"key": 0x01020304, "flowlabel": "0xabc"},
        "tos B8 from 2001:DB8::A": {"tos": "0xb8", "from": "2001:db8::a"},
    }
    commands = [f"link add t0 type udptun port {PORT} remote 2001:db8::2"]
    for words in cases:
        commands += [f"link set t0 type udptun {words}", "link show t0"]
    shown = Namespace().run("ip -details -json -batch -", "\n".join(commands) + "\n").stdout
    for (words, expected), line in zip(cases.items(), shown.splitlines()):
        data = json.loads(line)[0]["linkinfo"]["info_data"]
        ksft_eq({word: data.get(word) for word in expected}, expected, words)


def test_ethtool_answers():
    ns = Namespace()
    ns.ip(f"link add t0 up type udptun port {PORT} remote 192.0.2.2")
    ksft_in("Link detected: yes", ns.run("ethtool t0").stdout)
    ksft_in("udptun", ns.run("ethtool -i t0").stdout)
    # The core cannot segment these under an outer header.
    features = ns.run("ethtool -k t0").stdout
    for feature in "tx-gso-list", "tx-sctp-segmentation":
        ksft_in(f"{feature}: off [fixed]", features)


def test_help():
    done = Namespace().run("ip link help udptun", check=False)
    for word in [*ALL_SETTINGS, "srcport"]:
        ksft_in(f"\n  {word} ", done.stdout + done.stderr)


def test_ip_refuses_bad_words():
    ns = Namespace()
    ns.ip(f"link add t0 type udptun port {PORT} roaming from any")
    for words, limit in MISTYPED.items():
        done = ns.run(f"ip link set t0 type udptun {words}", check=False)
        ksft_true(done.returncode, words)
        for text in f'"{words.split()[0]}"', limit:
            ksft_in(text, done.stderr.partition("\n")[0])


def test_bad_creation_leaves_nothing():
    ns = Namespace()
    ns.udp("0.0.0.0", 7777)
    good = {"local": "192.0.2.1", "remote": "192.0.2.2", "port": PORT}
    cases = {"remote 192.0.2.2": "port is required", "": "port is required"}
    for words, message in REFUSED.items():
        rest = (f"{word} {value}" for word, value in good.items() if word != words.split()[0])
        cases[" ".join([words, *rest])] = message

    errors = ns.ip_errors(*(f"link add t0 type udptun {words}" for words in cases))
    for (words, message), error in zip(cases.items(), errors):
        ksft_in(message, error or "", words)

    # The name is refused only when the device is registered, after the socket has been opened.
    taken, free = ns.ip_errors(
        *(f"link add t%s type udptun port {port} roaming from any" for port in (7777, PORT))
    )
    ksft_in("port is already in use", taken or "")
    ksft_in("Invalid argument", free or "")
    ksft_not_in("t0", ns.devices())
    ksft_true(ns.port_is_free())


def test_bad_change_changes_nothing():
    a, b = rig.tunnelled()
    a.udp("0.0.0.0", 7777)
    before = settings(a)
    cases = REFUSED | {"dev t0": "dev cannot be the tunnel itself"}
    errors = a.ip_errors(*(f"link set t0 type udptun ttl 3 fwmark 5 {words}" for words in cases))
    for (words, message), error in zip(cases.items(), errors):
        ksft_in(message, error or "", words)
    ksft_in("mtu", a.ip_errors("link set t0 mtu 67 type udptun ttl 3")[0])
    ksft_eq(settings(a), before)
    rig.echo(a, b, INNER_B[4])


def test_ynl():
    ns = Namespace()
    with ns.entered():
        family = RtnlFamily()
    defer(family.sock.close)

    def add(data):
        request = {"ifname": "t0", "linkinfo": {"kind": "udptun", "data": data}}
        family.newlink(request, NLM_F_CREATE_EXCL)

    good = {"remote": "192.0.2.2", "port": PORT}
    for bad in (
        {"df": 3},
        {"roaming": 2},
        {"ecn": 2},
        {"from": bytes(4), "roaming": 1},
        {"from": bytes([0, 0, 0, 0, 33]), "roaming": 1},
        {"link": 999},
        {"link": 2**32 - 1},
        {"ttl": 1, "ttl-inherit": 1},
        {"srcport-min": 5},
        {"remote6": "2001:db8::2"},
        {"local6": b"short"},
        {"key": 1, "keyed": 0},
        {"keyed": 1},
        {"mode": 2},
        {"label": 1, "label-policy": "auto"},
        {"label-policy": "fixed"},
        {"peer": "192.0.2.2"},
        {"peer-port": 1},
    ):
        with ksft_raises(NlError) as caught:
            add(good | bad)
        ksft_in(f".{next(iter(bad))}", str(caught.exception))

    data = {
        **{"local6": "2001:db8::1", "remote6": "2001:db8::2", "port": 7000, "dstport": 7001},
        **{"link": 1, "ttl": 9, "ttl-inherit": 0, "tos": 0, "tos-inherit": 1, "df": "set"},
        **{"fwmark": 42, "keepalive": 25, "roaming": 1, "timeout": 75, "collect-metadata": 0},
        **{"key": 1001, "keyed": 1, "mode": "ip", "label": 0xABCDE, "label-policy": "fixed"},
        **{"udp-csum": 0, "udp-zero-csum6-tx": 1, "udp-zero-csum6-rx": 1},
        **{"from": rtnl.prefix("2001:db8::", 32), "ecn": 0},
    }
    add(data)
    state = {"peer6": "2001:db8::2", "peer-port": 7001, "moves": 0}
    ksft_eq(family.getlink({"ifname": "t0"})["linkinfo"]["data"], data | state)
    changed = {"local": "2001:db8::1", "remote": "2001:db8::2", "tos": "inherit"}
    changed["from"] = "2001:db8::/32"
    ksft_eq(settings(ns), ALL_SETTINGS | changed)


def test_port_taken_then_freed():
    ns = Namespace()
    add = f"link add t0 up type udptun port {PORT} remote 192.0.2.2"
    with ns.udp("0.0.0.0", PORT):
        ksft_in("port is already in use", ns.ip_errors(add)[0])
    ns.ip(*[add, "link del t0"] * 100, add)
    ksft_true(not ns.port_is_free())


def test_several_tunnels():
    """They differ in port, or in local address alone."""
    variants = [(4, PORT), (4, PORT + 1), (6, PORT)]

    def side(local, remote, host):
        for n, (outer, port) in enumerate(variants):
            yield f"link add t{n} up type udptun port {port} {ends(local[outer], remote[outer])}"
            yield f"addr add 198.51.100.{4 * n + host}/30 dev t{n}"

    a, b = rig.cabled(side(OUTER_A, OUTER_B, 1), side(OUTER_B, OUTER_A, 2))
    for n in range(len(variants)):
        ksft_eq(b.counters(f"t{n}")["rx_packets"], 0)
        rig.echo(a, b, f"198.51.100.{4 * n + 2}")
        ksft_true(b.counters(f"t{n}")["rx_packets"])


def test_change_during_transfer():
    a, b = rig.tunnelled()

    def change():
        for words_a, words_b in (
            # The same port on another address, where the old socket is in the new one's way.
            ("local any", "local any"),
            ("port 7000 ttl 5 noudpcsum", "port 7000 srcport 100 200"),
            (ends(OUTER_A[6], OUTER_B[6]), f"{ends(OUTER_B[6], OUTER_A[6])} dev eth0"),
        ):
            a.ip(f"link set t0 type udptun {words_a}")
            b.ip(f"link set t0 type udptun {words_b}")
            rig.echo(a, b, INNER_B[4])

    sender = a.udp_to(INNER_B[4])
    with rig.repeating(lambda: sender.send(bytes(100))):
        rig.transfer(a, b, INNER_B[4], 600_000, midway=change)
    ksft_true(a.port_is_free(PORT))
    ksft_eq(a.link()["mtu"], 1500 - rig.OVERHEAD[6])


def test_changed_socket_keeps_its_port_to_itself():
    ns = Namespace()
    ns.ip(f"link add t0 type udptun port {PORT} {A_TO_B}", "link set t0 type udptun local any")
    sock = ns.socket(socket.AF_INET)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    with ksft_raises(OSError):
        sock.bind(("0.0.0.0", PORT))


def test_change_does_not_join_a_shared_port():
    ns = Namespace()
    ns.ip("link set lo up", f"link add t0 type udptun port {PORT} {A_TO_B}")
    sock = ns.socket(socket.AF_INET)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.bind(("127.0.0.1", PORT))
    error = ns.ip_errors("link set t0 type udptun local 127.0.0.1")[0]
    ksft_in("port is already in use", error or "")


@ksft_variants(
    [
        KsftNamedVariant("address", A_TO_B, "127.0.0.1", "local any"),
        KsftNamedVariant("address6", ends(OUTER_A[6], OUTER_B[6]), "::1", "local any"),
        KsftNamedVariant("family", "remote 192.0.2.2", "::1", "remote any roaming from any"),
        KsftNamedVariant("device", "remote 192.0.2.2 dev eth0", "127.0.0.1", "nodev"),
    ]
)
def test_wider_socket_does_not_join_a_shared_port(words, address, change):
    """Both the tunnel's old socket and a program's are in the way of the new one."""
    ns = Namespace()
    ns.ip("link set lo up", "link add eth0 type dummy", *tunnel(words, INNER_A))
    before = ns.settings()
    sock = ns.socket(wire.family(address))
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    sock.bind((address, PORT))
    error = ns.ip_errors(f"link set t0 type udptun {change}")[0]
    ksft_in("port is already in use", error or "")
    ksft_eq(ns.settings(), before)
    sock.close()
    ksft_true(not ns.port_is_free(), "the tunnel has lost its socket")
    ns.ip(f"link set t0 type udptun {change}")


def test_rebinding_strands_nothing():
    """No one would ever read a datagram that was queued before the socket became a tunnel's.

    A frame circles in B for ever, and sends A a copy each time round. So a softirq is always
    pending on this CPU, and delivers some whenever the kernel enables bottom halves.
    """
    rig.stay_on_one_cpu()
    circle = "link add out up type veth peer name in", "link set in up"
    a, b = rig.cabled(tunnel(f"remote {OUTER_B[4]}", INNER_A), circle)
    b.settle("out", "in")
    b.run(
        "tc -batch -",
        "qdisc add dev in clsact\n"
        "filter add dev in ingress protocol ip matchall action mirred egress mirror dev eth0 "
        "action mirred egress redirect dev out\n",
    )
    requests = a.rtnl()
    defer(b.rtnl().delete, "out")
    keepalive = wire.udp_packet(OUTER_B[4], OUTER_A[4], PORT, b"")
    b.socket(socket.AF_PACKET).sendto(keepalive, ("out", wire.ETHERTYPE[4], 0, 0, b"\xff" * 6))

    for change in {"local": rtnl.address(OUTER_A[4])}, {"port": 1}, {"port": PORT}:
        requests.set("t0", rtnl.udptun(rtnl.settings(**change)))
        queues = [row.split()[4].partition(":")[2] for row in a.proc("udp")[1:]]
        ksft_eq(queues, ["00000000"], change)
    before = a.counters()
    wait_for(lambda: (a.counters() - before)["rx_packets"], "the frame to come round again")


def flood(a, b):
    """Have B send TCP, which A merges before decapsulation, and UDP; and have A send too."""
    a.run("ethtool -K eth0 gro on")
    b.run("ethtool -K eth0 tso off tx-udp-segmentation off")
    segments = [wire.tcp_packet(INNER_B[4], INNER_A[4], 100 * n, bytes(100)) for n in range(4)]
    train = [(socket.SOL_UDP, rig.UDP_SEGMENT, struct.pack("H", len(segments[0])))]
    datagram = wire.udp_packet(INNER_B[4], INNER_A[4], 9, bytes(100))
    outer, inner = b.udp(OUTER_B[4]), a.socket(socket.AF_INET)
    return rig.repeating(
        functools.partial(outer.sendmsg, segments, train, 0, (OUTER_A[4], PORT)),
        functools.partial(outer.sendto, datagram, (OUTER_A[4], PORT)),
        functools.partial(inner.sendto, bytes(100), (INNER_B[4], 9)),
    )


def wait_for_traffic(ns):
    both_ways = "rx_packets", "tx_packets"
    wait_for(lambda: all(ns.counters()[name] > 10 for name in both_ways), "the flood")


def test_delete_and_rmmod_under_traffic():
    a, b = rig.cabled()
    create = tunnel(f"{A_TO_B} keepalive 1", INNER_A)
    with flood(a, b):
        a.ip(*[*create[:2], create[-1], "link del t0"] * 200, *create)
        wait_for_traffic(a)
        rmmod()
        ksft_not_in("t0", a.devices())
        ksft_true(a.port_is_free())
    a.ip(*create)
    b.ip(*tunnel(B_TO_A, INNER_B))
    rig.echo(a, b, INNER_B[4])


def test_namespace_deleted_under_traffic():
    a, b = rig.cabled(tunnel(f"{A_TO_B} keepalive 1", INNER_A))
    with flood(a, b):
        wait_for_traffic(a)
        a.delete()
        wait_for(lambda: "eth0" not in b.devices(), "the namespace to go")


def split_tunnel():
    """Make a tunnel whose socket stays in A while the device is moved to a third namespace."""
    a, b = rig.tunnelled()
    inside = Namespace()
    a.ip(f"link set t0 netns {inside.path}")
    inside.ip(*rig.addresses("t0", INNER_A))
    rig.echo(inside, b, INNER_B[4])
    return inside, a, b


def test_socket_namespace_deleted_first():
    inside, a, b = split_tunnel()
    ksft_in("link_netnsid", inside.link())
    rig.carries(inside, b)
    sender = inside.udp_to(INNER_B[4])
    with rig.repeating(lambda: sender.send(bytes(100))):
        a.delete()
        wait_for(lambda: "t0" not in inside.devices(), "the tunnel to go")


def test_device_namespace_deleted_first():
    inside, a, b = split_tunnel()
    sender = b.udp_to(INNER_A[4])
    with rig.repeating(lambda: sender.send(bytes(100))):
        inside.delete()
        wait_for(a.port_is_free, "the socket to go")


def test_link_netns():
    a, b = rig.cabled(in_b=tunnel(B_TO_A, INNER_B))
    inside = Namespace()
    # link-netns takes nothing but a name.
    name = Path(f"/run/netns/udptun{os.getpid()}")
    name.parent.mkdir(exist_ok=True)
    name.symlink_to(a.path)
    defer(name.unlink)
    inside.ip(
        f"link add t0 link-netns {name.name} type udptun port {PORT} {A_TO_B}",
        *rig.addresses("t0", INNER_A),
    )
    ksft_true(inside.port_is_free())
    rig.echo(inside, b, INNER_B[6])


def test_user_namespace():
    """Its root can make a tunnel, but cannot change one whose socket is outside."""
    host = Namespace()
    owner = host.start("unshare --user --map-root-user --net sleep infinity")
    wait_for(lambda: Path(f"/proc/{owner.pid}/comm").read_text("utf-8") == "sleep\n", "unshare")
    host.ip(f"link add lent netns {owner.pid} type udptun port {PORT} {A_TO_B}")

    commands = (
        "link set lo up",
        f"link add own up type udptun port {PORT} remote 127.0.0.1",
        "link set own type udptun port 7000",
        "link set lent type udptun port 7000",
    )
    enter = f"nsenter --target {owner.pid} --user --net --preserve-credentials"
    done = host.run(f"{enter} ip -force -batch -", "\n".join(commands) + "\n", check=False)
    refusal = "Error: CAP_NET_ADMIN is needed in the device's link-netns.\nCommand failed -:4\n"
    ksft_eq(done.stderr, refusal)
    ksft_true(host.port_is_free(7000))


if __name__ == "__main__":
    rig.main(globals())
