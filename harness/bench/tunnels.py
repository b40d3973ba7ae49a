# SPDX-License-Identifier: GPL-2.0
"""The tunnels under test, and the namespaces and veth pairs that carry them."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from . import Values, memory
from .ends import End, Link, Shell

# All send UDP checksums but "fou" and "gre", which by default do not. "keyed" is udptun with a key,
# and "crowd" is udptun among 999 others.
SUBJECTS = ("udptun", "bareudp", "fou", "fou+csum", "keyed", "gre", "gre+csum", "crowd")
MODULES = {"bareudp": "bareudp act_tunnel_key", "fou": "fou ipip", "gre": "fou ip_gre"}
DEVICE, PORT, KEY = "bench1", 6080, 1
# What runs over fou: its IP protocol, and its words.
OVER_FOU = {"fou": (4, "ipip"), "gre": (47, f"gre key {KEY}")}


def create(kind: str, name: str, local: str, remote: str, port: int) -> list[str]:
    """Return the commands of `ip` that make one tunnel."""
    add = f"link add {name} up mtu 1400 type"
    if kind == "bareudp":
        return [f"{add} bareudp dstport {port} ethertype ipv4"]
    ends = f"local {local} remote {remote}"
    if over_fou := OVER_FOU.get(kind.removesuffix("+csum")):
        protocol, words = over_fou
        checksum = "encap-csum" if kind.endswith("+csum") else ""
        return [
            f"fou add port {port} ipproto {protocol}",
            f"{add} {words} {ends} encap fou encap-dport {port} {checksum}",
        ]
    return [f"{add} udptun {ends} port {port} {f'key {KEY}' if kind == 'keyed' else ''}"]


def load(shell: Shell, kind: str) -> None:
    """Load a tunnel's modules."""
    shell.run(f"modprobe -a {MODULES.get(kind.removesuffix('+csum'), 'rust_udptun')}")


@contextmanager
def end_of(link: Link, kind: str, address: str) -> Iterator[End]:
    """Put one end of a tunnel on the near end of a link."""
    shell, local, remote = link.near.shell, link.near.address, link.far.address
    load(shell, kind)
    with ExitStack() as undo:
        shell.ip(
            [*create(kind, DEVICE, local, remote, PORT), f"addr add {address}/24 dev {DEVICE}"]
        )
        undo.callback(shell.attempt, f"ip link del {DEVICE}")
        if kind.removesuffix("+csum") in OVER_FOU:
            undo.callback(shell.attempt, f"ip fou del port {PORT}")
        elif kind == "bareudp":
            shell.run(
                f"tc qdisc add dev {DEVICE} clsact && tc filter add dev {DEVICE} egress matchall "
                f"action tunnel_key set id 0 ttl 64 src_ip {local} dst_ip {remote}"
            )
        yield End(shell, DEVICE, address)


@contextmanager
def over(link: Link, near_kind: str, far_kind: str = "fou+csum") -> Iterator[Link]:
    """Yield a tunnel over a link."""
    with (
        end_of(link, near_kind, "198.51.100.1") as near,
        end_of(link.reversed(), far_kind, "198.51.100.2") as far,
    ):
        inner = Link(near, far)
        inner.wait()
        yield inner


def idle(kind: str, count: int) -> list[str]:
    """Return the commands that make tunnels which carry nothing."""
    return [
        command
        for n in range(count)
        for command in create(kind, f"idle{n}", "192.0.2.1", f"203.0.113.{n % 250 + 1}", 10000 + n)
    ]


class Veths(ExitStack):
    """Namespaces that last until this closes, since tearing one down disturbs what runs next."""

    def __init__(self) -> None:
        super().__init__()
        self.home = self.enter_context(Shell())
        self.names: list[str] = []

    def namespace(self) -> Shell:
        """Make a namespace without IPv6, whose timers would only add noise."""
        name = f"bench-{os.getpid()}-{len(self.names)}"
        self.names.append(name)
        self.home.run(f"ip netns add {name}")
        self.callback(self.home.attempt, f"ip netns del {name}")
        shell = self.enter_context(Shell(["ip", "netns", "exec", name]))
        shell.attempt("echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6")
        return shell

    def tunnel(self, kind: str) -> Link:
        """Join two new namespaces by veth, with this kind of tunnel at both ends."""
        link = Link(*(End(self.namespace(), "veth", f"192.0.2.{n}") for n in (1, 2)))
        link.near.shell.run(
            f"ip link add name veth type veth peer name veth netns {self.names[-1]}"
        )
        for end in link.near, link.far:
            end.shell.ip(["link set dev veth up", f"address add {end.address}/24 dev veth"])
        inner = self.enter_context(over(link, kind, kind))
        if kind == "crowd":
            link.near.shell.ip(idle(kind, 999))
        return inner

    def memory(self, kind: str) -> Values:
        """Return the memory that each of many tunnels takes."""
        shell, count = self.namespace(), 100
        load(shell, kind)
        before = memory.kernel_kib()
        shell.ip(idle(kind, count))
        return {"kib": (memory.kernel_kib() - before) / count}
