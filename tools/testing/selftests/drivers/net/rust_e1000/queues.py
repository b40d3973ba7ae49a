#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# guests: igb
# stress: dma
"""Several queues: what each has of its own, which flows it gets, and changing both."""

import contextlib
import functools
import itertools
import os
import random
import select
import socket
import struct
from pathlib import Path

from ksft import NetdevFamily, defer, ksft_eq, ksft_gt, ksft_in, ksft_pr, ksft_variants
from rig import NETIF, main, only_emulated, only_rust, override, repeating, use_queue, wait_for
from traffic import Traffic, frame, octets, receive, roomy, tap

QUEUES, FLOWS = 8, 16
# With this key, the sixteen hosts of xdp_runs_on_every_queue() reach every queue.
KEY = random.Random(2).randbytes(40)
EITR, TDT, TDT_STRIDE = 0x1680, 0xE018, 0x40
SO_INCOMING_NAPI_ID = 56
XDP_TX, XDP_REDIRECT = 3, 4
OBJECT = Path(__file__).with_name("obey.bpf.o")

netdev = functools.cache(NetdevFamily)
ports = itertools.count(5000)


def dump(rig, request, **arguments):
    ifindex = int(rig.dut.read("ifindex"))
    replies = getattr(netdev(), request)(arguments, dump=True)
    return [reply for reply in replies if reply.get("ifindex") == ifindex]


def napis(rig, kind="rx"):
    """List the NAPI of each queue."""
    return [queue["napi-id"] for queue in dump(rig, "queue_get") if queue["type"] == kind]


def use_all_queues(rig):
    """Spread all flows by their ports, until the end of the case."""
    defer(rig.reset)
    rig.dut.run(f"ethtool -L DEV combined {QUEUES}")
    rig.dut.run(f"ethtool -X DEV hkey {KEY.hex(':')}")
    for flow in "udp4", "udp6":
        rig.dut.run(f"ethtool -N DEV rx-flow-hash {flow} sdfn")
    rig.ping()


def toeplitz(data):
    bits, key, count = int.from_bytes(data), int.from_bytes(KEY), 8 * len(data)
    value = 0
    for place in range(count):
        if bits >> (count - 1 - place) & 1:
            value ^= key >> (8 * len(KEY) - 32 - place)
    return value & 0xFFFFFFFF


def flow_hash(family, source, sink):
    addresses = b"".join(socket.inet_pton(family, end[0]) for end in (source, sink))
    return toeplitz(addresses + struct.pack("!HH", source[1], sink[1]))


def hash_of(sender):
    return flow_hash(sender.family, sender.getsockname(), sender.getpeername())


def udp_flows(source, sink, family=socket.AF_INET):
    """Return pairs of connected sockets, which last until the end of the case.

    Their ports are chosen so that the default table gives each queue as many.
    """
    here, there = (card.v4 if family == socket.AF_INET else card.v6 for card in (source, sink))
    flows = []
    for number in range(FLOWS):
        names = next(
            names
            for names in (((here, port), (there, port)) for port in ports)
            if flow_hash(family, *names) % QUEUES == number % QUEUES
        )
        ends = [roomy(card.socket(family, socket.SOCK_DGRAM)) for card in (source, sink)]
        for sock, name, other in zip(ends, names, names[::-1], strict=True):
            defer(sock.close)
            sock.bind(name)
            sock.connect(other)
        flows.append(ends)
    return flows


def check_spread(rig, flows, table):
    """Check that each flow reaches the queue that its hash names. Return the queues."""
    ids, found = napis(rig), []
    for sender, receiver in flows:
        sender.send(b"where")
        receiver.recv(5)
        found.append(ids.index(receiver.getsockopt(socket.SOL_SOCKET, SO_INCOMING_NAPI_ID)))
    ksft_eq(found, [table[hash_of(sender) % len(table)] for sender, _ in flows])
    return sorted(set(found))


def flows_spread_over_every_queue(rig):
    only_rust("fills its table in blocks")
    use_all_queues(rig)
    every = list(range(QUEUES))
    for family in socket.AF_INET6, socket.AF_INET:
        flows = udp_flows(rig.peer, rig.dut, family)
        ksft_eq(check_spread(rig, flows, every * 16), every)

    table = [5] * 32 + [6] * 96
    rig.dut.run("ethtool -X DEV weight 0 0 0 0 0 1 3")
    check_spread(rig, flows, table)
    ksft_eq(rig.dut.refusal("ethtool -L DEV combined 6"), "Invalid argument")

    # A table of the user's outlasts a restart, and the default one follows the queues.
    rig.dut.run("ethtool -L DEV combined 7")
    rig.ping()
    check_spread(rig, flows, table)
    rig.dut.run("ethtool -X DEV default")
    rig.dut.run("ethtool -L DEV combined 3")
    rig.ping()
    check_spread(rig, flows, [entry % 3 for entry in range(128)])


def each_queue_has_its_own(rig):
    """A NAPI, an interrupt, a page pool, a CPU, and counters."""
    only_rust("has no page pools and no queue statistics")
    use_all_queues(rig)
    ids, cpus = napis(rig), os.cpu_count()
    ksft_eq((len(set(ids)), napis(rig, "tx")), (QUEUES, ids))
    pools = [pool["napi-id"] for pool in dump(rig, "page_pool_get") if "detach-time" not in pool]
    ksft_eq(sorted(pools), sorted(ids))

    irqs = {napi["id"]: napi["irq"] for napi in dump(rig, "napi_get")}
    for queue, napi in enumerate(ids):
        irq = Path(f"/proc/irq/{irqs[napi]}")
        ksft_in(f"{rig.dut.name}-TxRx-{queue}", os.listdir(irq))
        ksft_eq(int((irq / "smp_affinity_list").read_text()), queue % cpus)
        ksft_eq(int(rig.dut.read(f"queues/tx-{queue}/xps_cpus"), 16), 1 << queue % cpus)

    def received():
        queues = dump(rig, "qstats_get", scope="queue")
        return [queue["rx-bytes"] for queue in queues if queue["queue-type"] == "rx"]

    def have_counted():
        # A stray packet of IPv6's is smaller than one of these.
        return [(new - old) // 1000 for old, new in zip(before, received(), strict=True)] == sent

    before, sent = received(), [0] * QUEUES
    for sender, receiver in udp_flows(rig.peer, rig.dut):
        sender.send(bytes(1000 - 42))
        receiver.recv(1)
        sent[hash_of(sender) % QUEUES] += 1
    wait_for(f"the queues to count {sent}", have_counted)


def napis_keep_their_settings(rig):
    """A queue that goes and comes back has its old ID, and a thread if it had one."""
    only_rust("has two NAPIs for a lone queue")
    use_all_queues(rig)
    ids = napis(rig)
    netdev().napi_set({"id": ids[-1], "threaded": "enabled", "defer-hard-irqs": 2})
    for count in 1, QUEUES:
        rig.dut.run(f"ethtool -L DEV combined {count}")
        ksft_eq(sorted(napi["id"] for napi in dump(rig, "napi_get")), ids[:count])
    threads = [(n["id"], n["defer-hard-irqs"]) for n in dump(rig, "napi_get") if "pid" in n]
    ksft_eq(threads, [(ids[-1], 2)])
    rig.ping()
    check_spread(rig, udp_flows(rig.peer, rig.dut), list(range(QUEUES)))


def the_link_has_its_own_vector(rig):
    """The driver's watchdog would see the change too, so count the interrupts."""
    only_emulated("pulls the cable")

    def interrupts():
        rows = (row.split() for row in Path("/proc/interrupts").read_text().splitlines())
        (row,) = (row for row in rows if row[-1] == rig.dut.name)
        return sum(map(int, row[1 : 1 + os.cpu_count()]))

    defer(rig.ping)
    defer(rig.cable, True)
    for plugged in False, True:
        before = interrupts()
        rig.cable(plugged)
        wait_for(f"carrier {plugged}", lambda: rig.dut.carrier() == plugged)  # noqa: B023
        ksft_gt(interrupts(), before)


def each_cpu_sends_on_its_queue(rig):
    only_rust("sets up no XPS")
    with tap(rig.dut) as near, tap(rig.peer) as far:
        for queue in 0, 1:
            use_queue(queue)
            tail = rig.dut.register(TDT + TDT_STRIDE * queue)
            for _ in range(20):
                near.send(frame(rig.peer.mac))
                receive(far)
            ksft_in((rig.dut.register(TDT + TDT_STRIDE * queue) - tail) % 256, range(20, 30))


def each_queue_has_its_moderation(rig):
    only_rust("has one setting for all")
    defer(rig.dut.run, "ethtool -C DEV rx-usecs 3")
    rig.dut.run("ethtool -C DEV rx-usecs 100")
    rig.dut.run("ethtool -Q DEV queue_mask 0x2 -C rx-usecs 200")
    ksft_eq(rig.dut.query("-c")["rx-usecs"], 100)
    ksft_in("rx-usecs: 200", rig.dut.run("ethtool -Q DEV queue_mask 0x2 -c").stdout)
    # The first vector is the link's.
    wait_for(
        "the gaps", lambda: [rig.dut.register(EITR + 4 * n) >> 2 for n in (1, 2)] == [100, 200]
    )
    ksft_eq(rig.dut.refusal("ethtool -C DEV rx-usecs 8192"), "Invalid argument")


class Numbered:
    """Flows of numbered datagrams, each of which also says in which phase of the test it left."""

    def __init__(self, flows):
        self.flows, self.serials, self.phase = flows, itertools.count(), 0
        self.arrived = {receiver: [] for _, receiver in flows}

    def pump(self):
        for sender, _ in self.flows:
            with contextlib.suppress(OSError):
                for _ in range(4):
                    data = struct.pack("II", next(self.serials), self.phase)
                    sender.send(data, socket.MSG_DONTWAIT)
        while ready := select.select(self.arrived, [], [], 0)[0]:
            for sock in ready:
                self.arrived[sock].append(struct.unpack("II", sock.recv(8)))

    def during(self, change):
        """Make a change in a phase with an odd number, and wait for every flow to go on."""
        self.phase += 1
        change()
        self.phase += 1
        flows = self.arrived.values()
        wait_for("every flow", lambda: all(flow and flow[-1][1] == self.phase for flow in flows))

    def overtaken(self, flows):
        """List the phases of each datagram of these that came late, and of the one before it."""
        pairs = (pair for _, sock in flows for pair in itertools.pairwise(self.arrived[sock]))
        return [(late[1], early[1]) for early, late in pairs if late <= early]


@ksft_variants(["channels", "table"])
def flows_keep_their_order(rig, what):
    """Only a flow that a change moves may overtake what its old queue held at that time.

    A new table moves received flows while the rings run. New channels empty the rings, but move
    sent flows away from packets that wait in a qdisc.
    """
    use_all_queues(rig)
    # Packets that wait for ARP are overtaken when it answers.
    for card, other in (rig.dut, rig.peer), (rig.peer, rig.dut):
        card.ip(f"neighbour replace {other.v4} lladdr {other.mac} dev DEV")
    defer(rig.peer.ip, f"neighbour del {rig.dut.v4} dev DEV")
    for card in rig.dut, rig.peer:
        # Otherwise the stack itself moves a sent flow, once a second.
        card.change(*(f"sysctl net.core.txq_reselection_ms={ms}" for ms in (0, 1000)))
    changes = {
        "channels": [f"-L DEV combined {count}" for count in (3, 1, 8)],
        "table": [f"-X DEV {table}" for table in ("equal 3", "start 4 equal 4", "default")],
    }
    received, sent = udp_flows(rig.peer, rig.dut), udp_flows(rig.dut, rig.peer)
    moved, others = (sent, received) if what == "channels" else (received, sent)
    flows = Numbered(received + sent)
    with repeating(flows.pump, 0.02):
        flows.during(lambda: None)
        for change in changes[what]:
            flows.during(functools.partial(rig.dut.run, f"ethtool {change}"))
    late = flows.overtaken(moved)
    ksft_pr(f"{len(late)} of {sum(map(len, flows.arrived.values()))} datagrams came late")
    ksft_eq([(ours, theirs) for ours, theirs in late if ours == theirs and ours % 2 == 0], [])
    ksft_eq(flows.overtaken(others), [])


def xdp_runs_on_every_queue(rig):
    use_all_queues(rig)
    rig.dut.run(f"ip link set DEV xdpdrv obj {OBJECT} program mirror")
    # The queues that a change brings must get the program too.
    for count in 2, QUEUES:
        rig.dut.run(f"ethtool -L DEV combined {count}")
    rig.ping()
    ethernet = octets("ff:ff:ff:ff:ff:ff") + octets(rig.peer.mac) + b"\x08\0"
    queues = set()
    with tap(rig.peer) as far:
        for host, verdict in itertools.product(range(FLOWS), (XDP_TX, XDP_REDIRECT)):
            addresses = bytes([203, 0, 113, host, 192, 0, 2, 1])
            queues.add(queue := toeplitz(addresses) % QUEUES)
            sent, wanted = (
                ethernet + struct.pack("!BBH4xBB2x8s26x", 0x45, verdict, 46, ttl, 253, addresses)
                for ttl in (99, queue)
            )
            far.send(sent)
            while not (data := far.recv(99)).startswith(ethernet):
                pass
            ksft_eq(data, wanted)
    ksft_eq(len(queues), QUEUES)


def one_queue_on_a_shared_line(rig):
    defer(rig.reset)
    override(rig.dut.pci / "msi_bus", 0)
    rig.reset()
    ksft_eq(list(rig.dut.pci.glob("msi_irqs/*")), [])
    ksft_eq([napi["irq"] for napi in dump(rig, "napi_get")], [int(rig.dut.read("device/irq"))])
    with Traffic(rig) as traffic:
        if NETIF:
            return
        defer(rig.cable, True)
        rig.cable(False)
        wait_for("the carrier to go", lambda: not rig.dut.carrier())
        rig.cable(True)
        traffic.flows()


main(
    [
        flows_spread_over_every_queue,
        each_queue_has_its_own,
        napis_keep_their_settings,
        the_link_has_its_own_vector,
        each_cpu_sends_on_its_queue,
        each_queue_has_its_moderation,
        flows_keep_their_order,
        xdp_runs_on_every_queue,
        one_queue_on_a_shared_line,
    ],
    "igb",
)
