#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# stress: counted
"""Many tunnels cost no more each than a few, and go together with their namespace.

With STRESS=1 there are 10,000. That needs a kernel without the debug options, in a QEMU that counts
instructions and has its monitor at /dev/qmp. Otherwise only the grace periods are counted.
"""

# pylint: disable=missing-function-docstring

import json
import os
import re
import sys
from pathlib import Path

import rig
import rtnl
import wire
from ksft import KsftNamedVariant, KsftSkipEx, defer, ksft_ge, ksft_lt, ksft_pr, ksft_variants
from rig import OUTER_A, OUTER_B, STRESS, Namespace, wait_for

FEW, MANY = 1000, 10_000
FIRST_PORT = 10_000
SINGLY = 50
LAYOUTS = [KsftNamedVariant("ports", False), KsftNamedVariant("keys", True)]
# What the allocators may keep in their caches, however few the tunnels.
ALLOCATOR_SLACK = 8 << 20


def add_tunnels(requests, numbers, *attrs, up=False, keyed=False):
    remote = rtnl.address(OUTER_B[4])
    for number in numbers:
        own = {"port": FIRST_PORT, "key": number} if keyed else {"port": FIRST_PORT + number}
        settings = rtnl.settings(remote=remote, **own)
        requests.add(f"t{number}", rtnl.udptun(settings), *attrs, up=up)


class Removal:
    """Removes a namespace, and waits until the kernel has done so, which nothing announces.

    A tunnel that is seen from outside tells when the work on its namespace has begun. The kernel
    finishes that before it begins on the next.
    """

    def __init__(self, ns):
        self.observer = Namespace()
        self.doomed = {2 * MANY: ns, 2 * MANY + 1: Namespace()}
        outside = rtnl.u32(rtnl.IFLA_NET_NS_FD, self.observer.fd)
        for number, doomed in self.doomed.items():
            add_tunnels(doomed.rtnl(), [number], outside)

    def __call__(self):
        for number, doomed in self.doomed.items():
            doomed.delete()
            wait_for(lambda n=number: f"t{n}" not in self.observer.devices(), "the namespace", 600)


class GracePeriods:
    """An upper bound on the grace periods that anything waits for.

    No kernel shows their number. But each that is expedited, as all are made to be, has one thread
    run at least once.
    """

    def __init__(self):
        switch = Path("/sys/kernel/rcu_expedited")
        threads = (Path("/proc", pid) for pid in os.listdir("/proc")[:200] if pid.isdigit())
        worker = (path for path in threads if "rcu_exp_gp" in (path / "comm").read_text("utf-8"))
        if not switch.exists() or not (thread := next(worker, None)):
            raise KsftSkipEx("needs tree RCU")
        defer(switch.write_text, switch.read_text("utf-8"))
        switch.write_text("1", "utf-8")
        self.status = thread / "status"

    def __call__(self):
        return sum(map(int, re.findall(r"ctxt_switches:\s*(\d+)", self.status.read_text("utf-8"))))


class Instructions:
    """The number that the machine has executed."""

    def __init__(self):
        if not os.path.exists("/dev/qmp"):
            raise KsftSkipEx("needs QEMU's monitor")
        self.port = open("/dev/qmp", "r+b", buffering=0)
        defer(self.port.close)
        self.lines = open(self.port.fileno(), "rb", closefd=False)
        self.call("qmp_capabilities")
        if not self():
            raise KsftSkipEx("needs QEMU's -icount")

    def call(self, command):
        self.port.write(json.dumps({"execute": command, "id": command}).encode())
        return json.loads(next(line for line in self.lines if f'"{command}"'.encode() in line))

    def __call__(self):
        return self.call("query-replay")["return"]["icount"]


def kernel_memory():
    rows = re.findall(
        r"(?m)^(?:Slab|Percpu|VmallocUsed): *(\d+)", Path("/proc/meminfo").read_text("utf-8")
    )
    return sum(map(int, rows)) * 1024


def cost(meter, action, *args, **kwargs):
    before = meter()
    action(*args, **kwargs)
    return meter() - before


def crowded_namespace():
    """IPv6 is off in it: with IPv6, the cost of any kind of device grows with their number."""
    ns = Namespace()
    ns.sysctl({"ipv6/conf/default/disable_ipv6": 1})
    return ns


def delete_singly(requests, numbers):
    for number in numbers:
        requests.delete(f"t{number}")


def costs_per_tunnel(instructions, count, keyed):
    ns, costs = crowded_namespace(), {}
    requests, remove = ns.rtnl(), Removal(ns)
    empty = kernel_memory()
    costs["instructions to create"] = cost(
        instructions, add_tunnels, requests, range(count), up=True, keyed=keyed
    )
    costs["bytes"] = kernel_memory() - empty

    sample = range(0, count, count // SINGLY)
    singly = cost(instructions, delete_singly, requests, sample)
    costs["instructions to delete"] = singly * count // SINGLY
    add_tunnels(requests, sample, up=True, keyed=keyed)

    costs["instructions to go with the namespace"] = cost(instructions, remove)
    kept = ALLOCATOR_SLACK + costs["bytes"] // 20
    wait_for(lambda: kernel_memory() - empty < kept, "the memory to be freed")
    costs = {name: total // count for name, total in costs.items()}
    ksft_pr(f"each of {count} tunnels:", costs)
    return costs


@ksft_variants(LAYOUTS)
def test_growth_is_linear(keyed):
    instructions = Instructions()
    # The first tunnel loads the module and fills the allocator's caches.
    ns = crowded_namespace()
    add_tunnels(ns.rtnl(), range(SINGLY), up=True)
    Removal(ns)()
    few, many = (costs_per_tunnel(instructions, count, keyed) for count in (FEW, MANY))
    for name in few:
        # It would be ten times as much if the growth were quadratic.
        ksft_lt(many[name], few[name] * 1.5, name)


@ksft_variants(LAYOUTS)
def test_namespace_batches_grace_periods(keyed):
    count, singly = (MANY, SINGLY) if STRESS else (32, 2)
    waits, ns = GracePeriods(), crowded_namespace()
    requests, remove = ns.rtnl(), Removal(ns)
    # This also lets earlier namespaces finish going.
    empty = cost(waits, Removal(Namespace()))

    # Lockdep waits for a grace period of its own for each device that has been up.
    add_tunnels(requests, range(count + singly), up=STRESS, keyed=keyed)
    alone = cost(waits, delete_singly, requests, range(singly))
    ksft_ge(alone, singly, "the meter does not move")

    together = cost(waits, remove)
    ksft_pr(f"grace periods, at most: {alone} to delete {singly} tunnels singly;")
    ksft_pr(f"{empty} to remove an empty namespace, and {together} for one with {count}")
    ksft_lt(together - empty, min(count * 3 // 4, 100))


def test_peers_fall_silent_together():
    count = FEW if STRESS else 32
    a, b = rig.cabled()
    a.sysctl({"ipv6/conf/default/disable_ipv6": 1})
    requests, site = a.rtnl(), b.udp_to(OUTER_A[4], FIRST_PORT)
    for key in range(count):
        settings = rtnl.settings(port=FIRST_PORT, key=key, roaming=1, timeout=2)
        requests.add(f"t{key}", rtnl.udptun(settings), up=True)
    rig.echo(b, a, OUTER_A[4])

    def all_went():
        links = json.loads(a.run("ip -details -json link show type udptun").stdout)
        return all(
            "last_heard" in link["linkinfo"]["info_data"] and link["operstate"] == "DOWN"
            for link in links
        )

    def times_found(key):
        attrs = requests.get(f"t{key}").attrs
        return int.from_bytes(attrs[rtnl.IFLA_CARRIER_UP_COUNT], sys.byteorder)

    for times in 1, 2:
        for key in range(count):
            site.send(wire.gre(key))
        wait_for(lambda n=times: {*map(times_found, range(count))} == {n}, "every carrier")
        wait_for(all_went, "every carrier to go")


if __name__ == "__main__":
    if not STRESS:
        del test_growth_is_linear
    rig.main(globals())
