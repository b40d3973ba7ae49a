#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# slow guests: sites
"""The recipes of udptun.rst, run as they are printed."""

# pylint: disable=missing-function-docstring

import re
import shlex
import socket
import tempfile
import textwrap
from pathlib import Path

import rig
import rtnl
import wire
from ksft import KSFT_DIR, KsftNamedVariant, KsftSkipEx, defer, ksft_eq, ksft_in, ksft_variants
from rig import FAR_B, INNER_A, INNER_B, OUTER_A, OUTER_B, PORT, ends, tunnel, wait_for

TREE = KSFT_DIR.parents[2]
PAGE = TREE / "Documentation/networking/udptun.rst"
YNL = TREE / "tools/net/ynl/pyynl/cli.py"
# A literal block or a code block, at any depth.
BLOCK = re.compile(r"(?m)^( *)(?:(?! |\.\. ).*::|\.\. code-block::.*)\n\n((?:\1 +.*\n|\n)+)")

# What tells each block from the others.
RECIPES = {
    "hub": "add site1",
    "site": "dstport 4754",
    "stock_site": "type gre",
    "ospf": "^protocol ospf",
    "ipsec": "ip xfrm",
    "external": "udptun.* external",
    "first": "^ip addr add 198.51.100.1/",
    "ynl": "^ynl",
    "unit": "^ExecStart",
    "network": "^Address",
    "public": "roaming from",
    "behind_nat": "6080 keepalive",
    "everything": "rule add",
    "fou": "type ipip",
    "bareudp": "type bareudp",
    "socat": "^socat",
}
# These need systemd or a reboot, and are run where a Debian system is installed.
NOT_IN_THIS_TEST = "^systemctl", "^blacklist"


def blocks():
    if not PAGE.exists():
        raise KsftSkipEx("needs the kernel's Documentation")
    return [textwrap.dedent(text).strip() for _, text in BLOCK.findall(PAGE.read_text("utf-8"))]


def matching(pattern):
    (block,) = (block for block in blocks() if re.search(pattern, block, re.MULTILINE))
    return block


def recipe(name):
    return matching(RECIPES[name])


def follow(ns, name, **variables):
    # Like an installed ynl, it does not validate the specification.
    ynl = f'ynl() {{ python3 {shlex.quote(str(YNL))} --no-schema "$@"; }}'
    values = (f"{name}={value}" for name, value in variables.items())
    ns.run(["env", *values, "sh", "-ec", f"{ynl}\n{recipe(name)}"])


def far_end():
    """Make A with no tunnel, and B with the one that the recipes expect there."""
    return rig.cabled(in_b=tunnel(ends(OUTER_B[4], OUTER_A[4]), INNER_B))


def test_no_recipe_is_left_out():
    ksft_eq(sorted(map(matching, [*RECIPES.values(), *NOT_IN_THIS_TEST])), sorted(blocks()))


def test_first():
    a, b = far_end()
    follow(a, "first")
    tcpdump = a.start("tcpdump -i eth0 -n -c 1 -Z root --immediate-mode udp")
    while (line := tcpdump.stderr.readline()) and "listening" not in line:
        pass
    rig.echo(a, b, INNER_B[4])
    # tcpdump does not take the port for another protocol's.
    ksft_in(f"{OUTER_B[4]}.{PORT}: UDP, length 92", tcpdump.communicate(timeout=rig.PATIENCE)[0])


def test_ynl():
    a, b = far_end()
    follow(a, "ynl")
    a.ip(*rig.addresses("t0", INNER_A))
    rig.echo(a, b, INNER_B[4])


def test_systemd_files():
    """Do what systemd would."""
    a, b = far_end()
    keys = dict(re.findall(r"(?m)^(\w+)=(.*)", f"{recipe('unit')}\n{recipe('network')}"))
    a.run(keys["ExecStart"])
    a.ip(f"addr add {keys['Address']} dev {keys['Name']}", f"link set {keys['Name']} up")
    rig.echo(a, b, INNER_B[4])
    a.run(keys["ExecStop"])
    ksft_eq(set(a.devices()) & {"eth0", "t0"}, {"eth0"})


def behind_nat():
    a, router, b = rig.routed()
    router.run(
        "nft -f -",
        "add table ip nat\n"
        "add chain ip nat out { type nat hook postrouting priority srcnat; }\n"
        "add rule ip nat out oifname eth1 masquerade random\n",
    )
    return a, router, b


def hub_and_sites():
    """Both sites are behind one NAT."""
    site1, router, hub = behind_nat()
    site2 = rig.Namespace()
    router.ip(
        f"link add eth2 up type veth peer name eth0 netns {site2.path}",
        "addr add 192.0.2.129/25 dev eth2",
    )
    site2.ip(
        "link set lo up",
        "link set eth0 up",
        "addr add 192.0.2.130/25 dev eth0",
        "route add default via 192.0.2.129",
    )
    router.settle("eth2")
    site2.settle("eth0")
    hub.sysctl(rig.FORWARDING)
    for ns, name in (hub, "hub"), (site1, "site"), (site2, "stock_site"):
        follow(ns, name)
    return hub, site1, site2


def test_hub():
    hub, site1, site2 = hub_and_sites()
    rig.echo(hub, site1, "198.51.100.11")
    rig.echo(site2, hub, "198.51.100.12")
    rig.echo(hub, site2, "198.51.100.13")


def test_ospf():
    hub, site1, site2 = hub_and_sites()
    lans = {site1: "198.51.100.65", site2: "198.51.100.129"}
    folder = tempfile.TemporaryDirectory()
    defer(folder.cleanup)
    config = Path(folder.name, "bird.conf")
    config.write_text(recipe("ospf"), "utf-8")
    for ns, address in lans.items():
        ns.ip("link add lan0 up type dummy", f"addr add {address}/26 dev lan0")
    for n, ns in enumerate([hub, *lans]):
        ns.start(f"bird -f -c {config} -s {folder.name}/{n}")

    def knows(ns, lan):
        return bool(ns.ip(f"route show match {lan} proto bird"))

    for ns, other in (site1, site2), (site2, site1):
        wait_for(lambda ns=ns, other=other: knows(ns, lans[other]), "the routes", 120)
    rig.echo(site1, site2, lans[site2])

    # The hub withdraws the route as the carrier goes, long before BIRD's own 40 seconds are up.
    site1.ip("link set eth0 down")
    hub.ip("link set site1 type udptun timeout 1")
    wait_for(lambda: not knows(site2, lans[site1]), "the route to go", 25)


def test_ipsec():
    ends_ = OUTER_A[4], OUTER_B[4]
    a, b = rig.cabled(
        *(
            [f"link add t0 type udptun port 4754 key 1 {ends(*pair)}", *rig.addresses("t0", inner)]
            for pair, inner in ((ends_, INNER_A), (ends_[::-1], INNER_B))
        )
    )
    if a.run("modprobe esp4", check=False).returncode:
        raise KsftSkipEx("needs ESP")
    capture, secrets = rig.Capture(b).sock, (bytes(range(n, n + 20)).hex() for n in (0, 50))
    there, back = secrets
    follow(a, "ipsec", LOCAL=ends_[0], REMOTE=ends_[1], SECRET_OUT=there, SECRET_IN=back)

    # B has no policy yet, so it sends in clear.
    b.udp_to(INNER_A[4]).send(b"x")
    wait_for(lambda: a.snmp()["UdpInErrors"], "the refusal")
    ksft_eq(a.counters()["rx_packets"], 0)

    follow(b, "ipsec", LOCAL=ends_[1], REMOTE=ends_[0], SECRET_OUT=back, SECRET_IN=there)
    rig.carries(a, b)
    a.ip("xfrm state flush")
    a.udp_to(INNER_B[4]).send(b"x")
    protocols = set()
    while rig.readable(capture):
        data, (_, ethertype, direction, *_) = capture.recvfrom(70000)
        if (ethertype, direction) == (wire.ETHERTYPE[4], socket.PACKET_HOST):
            protocols.add(wire.parse_ip(data).proto)
    ksft_eq(protocols, {socket.IPPROTO_ESP})


def test_external():
    keyed = f"link add t0 type udptun port 4754 key 7 remote {OUTER_A[4]}"
    a, b = rig.cabled(in_b=[keyed, *rig.addresses("t0", INNER_B)])
    follow(a, "external")
    a.ip(f"addr add {INNER_A[4]} dev t0")
    rig.echo(a, b, INNER_B[4])


def test_behind_nat():
    a, _, b = behind_nat()
    for ns, name, inner in (b, "public", INNER_B), (a, "behind_nat", INNER_A):
        follow(ns, name)
        ns.ip(*rig.addresses("t0", inner))
    rig.echo(b, a, INNER_A[4])
    # OSPF, for one, needs them to agree.
    ksft_eq([rtnl.mtu_of(ns.rtnl().get("t0")) for ns in (a, b)], [1472, 1472])


def test_route_everything():
    """The router has no way to `beyond`, so what goes round the tunnel is lost."""
    beyond = {4: "203.0.113.130", 6: "2001:db8:9::1"}
    a, router, b = rig.routed(
        tunnel(f"remote {FAR_B[4]}", INNER_A),
        [f"route add unreachable {beyond[4]}"],
        [
            *tunnel(f"remote {OUTER_A[4]}", INNER_B),
            *(f"addr add {address} dev lo" for address in beyond.values()),
        ],
    )
    a.sysctl({"ipv4/conf/all/rp_filter": 1})
    follow(a, "everything")

    for version in 4, 6:
        rig.echo(a, b, beyond[version])
        before = a.counters()
        rig.echo(a, router, OUTER_B[version])
        ksft_eq((a.counters() - before)["tx_packets"], 0, "the LAN is reached directly")

    # Routers beyond the LAN are still heard, as their ICMP errors must be.
    inbox = a.udp(OUTER_A[4], 9)
    router.udp(rig.FAR_ROUTER[4]).sendto(b"from the path", inbox.getsockname())
    ksft_eq(inbox.recv(100), b"from the path")


@ksft_variants([KsftNamedVariant(name, name) for name in ("fou", "bareudp", "socat")])
def test_other_end(name):
    a, b = rig.cabled(tunnel(ends(OUTER_A[4], OUTER_B[4]), INNER_A))
    if name == "socat":
        b.run("modprobe tun")
        b.start(recipe(name))
        wait_for(lambda: len(b.proc("udp")) > 1, "socat's socket")
    else:
        follow(b, name)
    b.ip(*rig.addresses("t0", INNER_B))
    rig.echo(a, b, INNER_B[4])


if __name__ == "__main__":
    rig.main(globals())
