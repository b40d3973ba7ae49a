# SPDX-License-Identifier: GPL-2.0
"""Namespaces, tunnels and traffic for the tests.

Starting a program is slow on an emulated debug kernel, so namespaces and traffic are made in this
process, and ip is given many commands at once. All is undone when the test case ends.
"""

# pylint: disable=missing-function-docstring

import contextlib
import errno
import json
import os
import random
import select
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import wire
from ksft import (
    KsftFailEx,
    KsftNamedVariant,
    KsftSkipEx,
    NetNSEnter,
    cmd,
    defer,
    ksft_exit,
    ksft_run,
    libc,
)
from rtnl import Rtnl

# STRESS=1 asks for the full count of a test that otherwise takes a sample.
STRESS = os.environ.get("STRESS") == "1"
# A slow kernel may be given only this part of it.
STRESS_DIVISOR = int(os.environ.get("STRESS_DIVISOR", 1))
SEED = int(os.environ.get("SEED", 1))
PATIENCE = 30
PORT = 6080
OUTER = [KsftNamedVariant(f"over_ipv{version}", version) for version in (4, 6)]

# The addresses of the two ends, by IP version.
OUTER_A = {4: "192.0.2.1", 6: "2001:db8::1"}
OUTER_B = {4: "192.0.2.2", 6: "2001:db8::2"}
INNER_A = {4: "198.51.100.1", 6: "2001:db8:1::1"}
INNER_B = {4: "198.51.100.2", 6: "2001:db8:1::2"}
# The second link, in a network that has a router.
FAR_ROUTER = {4: "203.0.113.1", 6: "2001:db8:2::1"}
FAR_B = {4: "203.0.113.2", 6: "2001:db8:2::2"}
OVERHEAD = {4: 28, 6: 48}

IP_MTU_DISCOVER, IPV6_MTU_DISCOVER = 10, 23
IP_RECVERR, IPV6_RECVERR = 11, 25
PMTUDISC_DONT, PMTUDISC_DO = 0, 2
UDP_NO_CHECK6_TX, UDP_SEGMENT = 101, 103
ETHTOOL_GLINK = 0xA
CLONE_NEWNET = 0x40000000
THIS_NAMESPACE = "/proc/thread-self/ns/net"
KSFT_SKIP = 4

# Keep IPv6 from sending anything unasked, and ICMP from holding anything back.
QUIET = {
    "ipv6/conf/default/addr_gen_mode": 1,
    "ipv6/conf/default/accept_dad": 0,
    "ipv6/conf/default/router_solicitations": 0,
    "ipv6/icmp/ratelimit": 0,
    "ipv4/icmp_ratelimit": 0,
}
FORWARDING = {"ipv4/ip_forward": 1, "ipv6/conf/all/forwarding": 1}
DEV_COUNTERS = (
    "rx_bytes rx_packets rx_errors rx_dropped rx_fifo rx_frame rx_compressed multicast "
    "tx_bytes tx_packets tx_errors tx_dropped tx_fifo collisions tx_carrier"
).split()


def wait_for(condition, what, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            raise KsftFailEx(f"timed out waiting for {what}")
        time.sleep(0.02)


class Entered(NetNSEnter):
    """Enters a namespace by its path, where the library takes a name."""

    def __init__(self, path):
        super().__init__("")
        self.ns_path = path


class Namespace:
    """A network namespace that lives for as long as this object holds it open.

    The library's NetNS starts ip twice, which for hundreds of namespaces takes too long.
    """

    def __init__(self, quiet=True):
        with Entered(THIS_NAMESPACE):
            if libc.unshare(CLONE_NEWNET):
                raise KsftFailEx("cannot make a network namespace")
            self.fd = os.open(THIS_NAMESPACE, os.O_RDONLY)
        # What ip takes after "netns".
        self.path = f"/proc/{os.getpid()}/fd/{self.fd}"
        self.sockets = []
        defer(self.delete)
        self.sysctl(QUIET if quiet else {})

    def delete(self):
        for sock in self.sockets:
            sock.close()
        if self.fd is not None:
            os.close(self.fd)
            self.fd = None

    def entered(self):
        return Entered(f"/proc/self/fd/{self.fd}")

    def run(self, command, stdin="", check=True):
        with self.entered():
            argv = command.split() if isinstance(command, str) else command
            done = subprocess.run(argv, input=stdin, capture_output=True, text=True, check=False)
        if check and done.returncode:
            raise KsftFailEx(f"{command}: {done.stderr}{stdin}")
        return done

    def start(self, command):
        with self.entered():
            pipe = subprocess.PIPE
            process = subprocess.Popen(command.split(), stdout=pipe, stderr=pipe, text=True)
        defer(process.communicate)
        defer(process.kill)
        return process

    def ip(self, *commands):
        return self.run("ip -batch -", "\n".join(commands) + "\n").stdout

    def ip_errors(self, *commands):
        """Run commands, and return what each said if it failed, or else None."""
        stderr = self.run("ip -force -batch -", "\n".join(commands) + "\n", check=False).stderr
        errors, said = [None] * len(commands), ""
        for line in stderr.splitlines():
            if line.startswith("Command failed -:"):
                errors[int(line.split(":")[1]) - 1], said = said, ""
            else:
                said += line
        return errors

    def link(self, dev="t0"):
        return json.loads(self.run(f"ip -details -json link show {dev}").stdout)[0]

    def settings(self, dev="t0"):
        return self.link(dev)["linkinfo"]["info_data"]

    def sysctl(self, values):
        with self.entered():
            for name, value in values.items():
                Path("/proc/sys/net", name).write_text(str(value), "utf-8")

    def proc(self, name):
        with self.entered():
            return Path("/proc/thread-self/net", name).read_text("utf-8").splitlines()

    def devices(self):
        rows = (line.replace(":", " ").split() for line in self.proc("dev")[2:])
        return {name: Counter(dict(zip(DEV_COUNTERS, map(int, values)))) for name, *values in rows}

    def counters(self, dev="t0"):
        return self.devices()[dev]

    def snmp(self):
        """Return the protocols' counters, by names such as TcpInCsumErrors and Udp6NoPorts."""
        counters = Counter({k: int(v) for k, v in map(str.split, self.proc("snmp6"))})
        rows = map(str.split, self.proc("snmp") + self.proc("netstat"))
        for names, values in zip(rows, rows):
            for name, value in zip(names[1:], values[1:]):
                counters[names[0].rstrip(":") + name] = int(value)
        return counters

    def checksum_errors(self):
        return sum(count for name, count in self.snmp().items() if "CsumErrors" in name)

    def socket(self, family, kind=socket.SOCK_DGRAM, protocol=0):
        with self.entered():
            sock = socket.socket(family, kind, protocol)
        sock.settimeout(PATIENCE)
        self.sockets.append(sock)
        return sock

    def rtnl(self):
        with self.entered():
            self.sockets.append(Rtnl())
        return self.sockets[-1]

    def udp(self, addr, port=0):
        sock = self.socket(wire.family(addr))
        sock.bind((addr, port))
        return sock

    def udp_to(self, addr, port=9):
        sock = self.socket(wire.family(addr))
        sock.connect((addr, port))
        return sock

    def settle(self, *devs):
        """Ask for the link state, so that the kernel acts on a new carrier now, not in a second."""
        with contextlib.closing(self.rtnl()) as rtnl:
            for dev in devs:
                rtnl.ethtool(dev, ETHTOOL_GLINK, 0)

    def port_is_free(self, port=PORT):
        with self.socket(socket.AF_INET6) as sock:
            try:
                sock.bind(("::", port))
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                return False
        return True


class Capture:
    """The UDP packets that arrive at a device."""

    def __init__(self, ns, dev="eth0"):
        self.sock = ns.socket(socket.AF_PACKET)
        self.sock.bind((dev, wire.ETH_P_ALL))

    def next(self):
        while True:
            data, (_, _, direction, *_) = self.sock.recvfrom(70000)
            if direction == socket.PACKET_HOST and data[0] >> 4 in (4, 6):
                packet = wire.parse_ip(data)
                if packet.proto == socket.IPPROTO_UDP:
                    return packet, wire.parse_udp(packet.payload)

    def longest(self):
        """Return the length of the longest packet so far, of any kind and in either direction."""
        longest = 0
        while readable(self.sock):
            longest = max(longest, len(self.sock.recv(70000)))
        return longest


class KernelLog:
    """What the kernel logs from now on."""

    def __init__(self):
        self.fd = os.open("/dev/kmsg", os.O_RDONLY)
        defer(os.close, self.fd)
        os.lseek(self.fd, 0, os.SEEK_END)

    def count(self, text):
        """Count the lines that hold `text`, of those that came since the last call."""
        count = 0
        while readable(self.fd):
            count += text.encode() in os.read(self.fd, 8192)
        return count

    def wait_for(self, text, cause):
        """Call `cause` until its line gets past the rate limit."""

        def logged():
            cause()
            return self.count(text)

        wait_for(logged, f"{text} in the log")


class DropReasons:
    """The reasons for which packets are dropped from now on."""

    def __init__(self):
        self.instance = Path(f"/sys/kernel/tracing/instances/udptun{os.getpid()}")
        if not self.instance.parent.is_dir():
            raise KsftSkipEx("needs tracefs")
        self.instance.mkdir()
        defer(self.instance.rmdir)
        (self.instance / "events/skb/kfree_skb/enable").write_text("1")

    def seen(self):
        lines = (self.instance / "trace").read_text("utf-8").splitlines()
        return Counter(line.split()[-1] for line in lines if "reason:" in line)


def addresses(dev, addrs):
    """Return the commands that give a device an address of each version, and bring it up."""
    return (
        f"addr add {addrs[4]}/24 dev {dev}",
        f"addr add {addrs[6]}/64 dev {dev} nodad",
        f"link set {dev} up",
    )


def ethernet(dev, addrs, number):
    return f"addr add fe80::{number}/64 dev {dev} nodad", *addresses(dev, addrs), "link set lo up"


def tunnel(words, inner, dev="t0"):
    """Return the commands that make a tunnel."""
    return f"link add {dev} type udptun port {PORT} {words}", *addresses(dev, inner)


def ends(local, remote):
    return f"local {local} remote {remote}"


def cabled(in_a=(), in_b=()):
    """Make two namespaces, joined by their eth0, and run more commands in each."""
    a, b = Namespace(), Namespace()
    cable = f"link add eth0 type veth peer name eth0 netns {b.path}"
    a.ip(cable, *ethernet("eth0", OUTER_A, 1), *in_a)
    b.ip(*ethernet("eth0", OUTER_B, 2), *in_b)
    a.settle("eth0")
    b.settle("eth0")
    return a, b


def tunnelled(outer=4, words=""):
    """Make two namespaces with a tunnel t0 between them."""
    return cabled(
        tunnel(f"{ends(OUTER_A[outer], OUTER_B[outer])} {words}", INNER_A),
        tunnel(f"{ends(OUTER_B[outer], OUTER_A[outer])} {words}", INNER_B),
    )


def one_sided(outer, words=""):
    """Make a tunnel in A, and return a plain socket in B that stands for the other end."""
    a, b = cabled(tunnel(f"{ends(OUTER_A[outer], OUTER_B[outer])} {words}", INNER_A))
    peer = b.udp(OUTER_B[outer], PORT)
    peer.connect((OUTER_A[outer], PORT))
    return a, b, peer


def host_behind(router):
    """Make a namespace with the address FAR_B, whose way out is the router's new device lan0."""
    host = Namespace()
    router.sysctl(FORWARDING)
    cable = f"link add lan0 type veth peer name eth0 netns {host.path}"
    router.ip(cable, *ethernet("lan0", FAR_ROUTER, 1))
    host.ip(*ethernet("eth0", FAR_B, 2), *default_routes(FAR_ROUTER))
    router.settle("lan0")
    host.settle("eth0")
    return host


def default_routes(gateways):
    return [f"route add default via {gateway}" for gateway in gateways.values()]


def routed(in_a=(), in_router=(), in_b=()):
    """Make namespaces A and B with a router between them. B has the address FAR_B."""
    a, router, b = Namespace(), Namespace(), Namespace()
    router.sysctl(FORWARDING)
    router.ip(
        f"link add eth0 type veth peer name eth0 netns {a.path}",
        f"link add eth1 type veth peer name eth0 netns {b.path}",
        *ethernet("eth0", OUTER_B, 2),
        *ethernet("eth1", FAR_ROUTER, 1),
        *in_router,
    )
    for ns, own, number, via, more in (
        (a, OUTER_A, 1, OUTER_B, in_a),
        (b, FAR_B, 2, FAR_ROUTER, in_b),
    ):
        ns.ip(*ethernet("eth0", own, number), *default_routes(via), *more)
        ns.settle("eth0")
    router.settle("eth0", "eth1")
    return a, router, b


def masquerade(router, port):
    """Make the router of `routed()` a NAT for A, whose datagrams then come from `port`."""
    rules = f"""
        flush ruleset
        table ip nat {{
            chain out {{
                type nat hook postrouting priority srcnat
                oifname eth1 meta l4proto udp masquerade to :{port}
            }}
        }}"""
    router.run("nft -f -", rules)


def readable(sock, timeout=0):
    return bool(select.select([sock], [], [], timeout)[0])


def send_train(sock, datagrams):
    """Send datagrams of one length as one GSO packet."""
    size = len(datagrams[0]).to_bytes(2, sys.byteorder)
    sock.sendmsg(datagrams, [(socket.SOL_UDP, UDP_SEGMENT, size)])


def stay_on_one_cpu():
    """Keep packets in order: each CPU has queues of its own."""
    cpus = os.sched_getaffinity(0)
    defer(os.sched_setaffinity, 0, cpus)
    os.sched_setaffinity(0, [min(cpus)])


def echo(client, server, addr, size=64):
    """Wait until a datagram gets from `client` to `addr` in `server`, and back."""
    data = random.Random(size).randbytes(size)
    with server.udp(addr) as far, client.socket(wire.family(addr)) as near:

        def returns():
            near.sendto(data, far.getsockname())
            if readable(far, 0.3):
                far.sendto(*far.recvfrom(70000))
            return readable(near, 0.3) and near.recv(70000) == data

        wait_for(returns, f"an echo from {addr}")


def transfer(client, server, addr, size=200_000, midway=None, download=False):
    """Send data over TCP and check what arrives. `midway` is called with data in flight."""
    data = random.Random(size).randbytes(size)
    kind = wire.family(addr), socket.SOCK_STREAM
    with server.socket(*kind) as listener, client.socket(*kind) as near:
        listener.bind((addr, 0))
        listener.listen()
        if midway:
            for sock in listener, near:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size // 16)
        near.connect(listener.getsockname())
        with listener.accept()[0] as far:
            far.settimeout(PATIENCE)
            source, sink = (far, near) if download else (near, far)
            sender = threading.Thread(target=source.sendall, args=(data,), daemon=True)
            sender.start()
            arrived = bytearray()
            while len(arrived) < size and (chunk := sink.recv(65536)):
                arrived += chunk
                if midway and len(arrived) > size // 3:
                    midway()
                    midway = None
            sender.join()
    if arrived != data:
        raise KsftFailEx(f"the data sent to {addr} was changed or cut short")


def carries(a, b, versions=(4, 6)):
    """Check UDP, and TCP in each direction, between the inner addresses."""
    for version in versions:
        echo(a, b, INNER_B[version])
        transfer(a, b, INNER_B[version])
        transfer(a, b, INNER_B[version], download=True)


@contextlib.contextmanager
def repeating(*actions):
    """Call the actions over and over in the background. Each may fail, but not every time."""
    stop, worked = threading.Event(), set()

    def call_each():
        for action in actions:
            with contextlib.suppress(OSError):
                action()
                worked.add(action)

    def repeat():
        while not stop.wait(0.002):
            call_each()

    call_each()
    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    if len(worked) < len(actions):
        raise KsftFailEx("some of the background traffic was never sent")


def main(scope):
    """Run the functions of `scope` whose names start with test_, if ip knows the tunnel."""
    usage = cmd("ip link help udptun", fail=False)
    if "roaming" not in usage.stdout + usage.stderr:
        print("TAP version 13\n1..0 # SKIP ip does not know udptun")
        sys.exit(KSFT_SKIP)
    ksft_run(cases=[case for name, case in scope.items() if name.startswith("test_")])
    ksft_exit()
