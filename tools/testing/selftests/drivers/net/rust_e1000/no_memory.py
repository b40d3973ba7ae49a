#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# guests: rust_e1000
# slow guests: igb
# stress: every leak
"""Allocations fail. Nothing may leak, and the card and the tunnel must go on.

STRESS=1 fails every allocation of each operation in turn, where a short run takes a sample.
kmemleak, which is the runner's to ask, finds leaked objects. bounce.py has the mappings that fail.
"""

import contextlib
import errno
import functools
import itertools
import os
import socket
from pathlib import Path

import injection
import syscalls
from ksft import NetdevFamily, cmd, defer, ksft_eq, ksft_gt, ksft_in, ksft_pr, ksft_true
from rig import (
    DRIVER,
    ENABLE,
    PCI,
    RCTL,
    STRESS,
    main,
    only_on,
    only_rust,
    wait_for,
    write,
)
from traffic import SO_RCVBUFFORCE, Traffic

RDBAL = 0x2800
SMALLEST_RING = 48
INNER = "203.0.113.1", "203.0.113.2"
PORT, OTHER_PORT = 6635, 7000
# Besides ENOMEM, the core says ENOBUFS for a message or a sysctl table, and ENFILE for a socket.
NO_MEMORY = {errno.ENOMEM, errno.ENOBUFS, errno.ENFILE}
# The driver core takes a name that it had no memory for as a missing one.
NOT_REGISTERED = NO_MEMORY | {errno.EINVAL}
UDP = socket.AF_INET, socket.SOCK_DGRAM

netdev = functools.cache(NetdevFamily)


def link(name):
    made = syscalls.Link(name)
    defer(made.rtnl.close)
    return made


def small_card(rig):
    """Return the card's link, with rings that take few allocations."""
    only_rust("logs backtraces, and frees before it allocates")
    card = link(rig.dut.name)
    card.set_rings(SMALLEST_RING)
    defer(card.set_rings, 256)
    return card


def pools(rig):
    """List the card's page pools. One that is destroyed stays until its last page is back."""
    # A CPU frees the packets that others have left to it only when it next receives.
    cpus = os.sched_getaffinity(0)
    with socket.socket(*UDP) as sock:
        sock.bind(("127.0.0.1", 0))
        for cpu in range(os.cpu_count()):
            os.sched_setaffinity(0, [cpu])
            sock.sendto(b"", sock.getsockname())
    os.sched_setaffinity(0, cpus)
    ifindex = int(rig.dut.read("ifindex"))
    return [
        pool for pool in netdev().page_pool_get({}, dump=True) if pool.get("ifindex") == ifindex
    ]


def closing_frees_all(rig):
    """Look for what kmemleak cannot see: pages, mappings and the interrupt."""
    card = link(rig.dut.name)
    card.set_up(False)
    wait_for("the pools to get their pages back", lambda: not pools(rig))
    mappings = Path("/sys/kernel/debug/dma-api/dump").read_text().splitlines()
    ksft_eq([line for line in mappings if rig.dut.pci.name in line], [])
    ksft_eq(Path("/proc/interrupts").read_text().count(rig.dut.name), 0)
    card.set_up(True)


def sweep(do, undo, is_done, state, ready=lambda: True, errors=NO_MEMORY):
    """Fail one allocation of `do` after another, and at last let it succeed.

    It must either take effect, or say that there was no memory and leave `state()` as it was.
    """
    injector = injection.Nth()
    refusals = []

    def fails(nth):
        before = state()
        error, reached = injector.attempt(nth, do)
        where = f"with {kind} failing at {nth}"
        ksft_eq(is_done(), not error, where)
        if error:
            refusals.append(nth)
            ksft_in(error, errors, where)
            ksft_eq(state(), before, where)
        else:
            undo()
        return reached

    # The slab caches take pages too, which shifts the others' numbers. One pass may miss some.
    for kind in ["objects"] + ["pages"] * 3 * STRESS:
        earlier = len(refusals)
        injector.choose(kind)
        # This also makes whatever the kernel allocates only on first use.
        count = fails(injection.NEVER)
        wait_for("the first attempt to be undone", ready)
        if STRESS or count <= 12:
            count = next(nth for nth in itertools.count(1) if fails(nth) < nth) - 1
            extent = "each"
        else:
            for nth in sorted({1, 2, 3, count // 16 + 1, count // 4 + 1, count // 2 + 1}):
                fails(nth)
            extent = "a sample"
        ksft_pr(f"failed {extent} of {count} {kind}, with {len(refusals) - earlier} refusals")
    ksft_gt(len(refusals), 0)
    do()


def running_rings(rig):
    """A refusal must not so much as stop the card."""
    dut = rig.dut
    return dut.register(RDBAL), dut.register(RCTL) & ENABLE, dut.read("carrier_down_count")


def unbind_but_keep_enabled(rig):
    """Enabling a device runs ACPI's interpreter, which corrupts memory if it has none."""
    rig.dut.unbind()
    write(rig.dut.pci / "enable", 1)
    defer(rig.reset)
    defer(write, rig.dut.pci / "enable", 0)
    defer(rig.dut.unbind)


def probe(rig):
    only_rust("logs backtraces")

    def is_bound():
        ksft_eq((rig.dut.pci / "net").exists(), bool(rig.dut.driver()))
        return bool(rig.dut.driver())

    def held():
        regions = Path("/proc/iomem").read_text() + Path("/proc/ioports").read_text()
        return regions.count(DRIVER), (rig.dut.pci / "enable").read_text()

    unbind_but_keep_enabled(rig)
    with open(PCI / "drivers" / DRIVER / "bind", "wb", 0) as file:
        bind = functools.partial(file.write, rig.dut.pci.name.encode())
        # The PCI core cannot tell a region that is taken from one that it has no memory for.
        sweep(bind, rig.dut.unbind, is_bound, held, errors=NOT_REGISTERED | {errno.EBUSY})
    rig.dut.configure()
    rig.ping(1500)


def open_card(rig):
    def held():
        return Path("/proc/interrupts").read_text().count(rig.dut.name), rig.dut.register(RCTL)

    card = small_card(rig)
    # IPv6 drops an address for which it cannot make a route.
    defer(rig.dut.add_addresses)
    defer(card.set_up, True)
    card.set_up(False)
    sweep(lambda: card.set_up(True), lambda: card.set_up(False), card.is_up, held)
    rig.ping(1500)
    closing_frees_all(rig)


def resize(rig):
    card = small_card(rig)
    size = SMALLEST_RING + 8
    sweep(
        lambda: card.set_rings(size),
        lambda: card.set_rings(SMALLEST_RING),
        lambda: card.rings() == (size, size),
        lambda: (card.rings(), running_rings(rig)),
        rig.dut.carrier,
    )
    rig.ping(1500)
    closing_frees_all(rig)


def more_queues(rig):
    only_on("igb")
    card = small_card(rig)
    name, rtnl = card.name, card.rtnl
    usual = rtnl.channels(name)
    defer(rtnl.set_channels, name, usual)

    def held():
        return rtnl.channels(name), Path("/proc/interrupts").read_text().count(name)

    sweep(
        lambda: rtnl.set_channels(name, usual + 2),
        lambda: rtnl.set_channels(name, usual),
        lambda: rtnl.channels(name) > usual,
        lambda: (held(), running_rings(rig)),
        rig.dut.carrier,
    )
    rig.ping(1500)
    closing_frees_all(rig)


def msi_stands_in_for_msix(rig):
    """Nothing but a want of memory makes the kernel refuse the one and grant the other."""
    only_on("igb")
    only_rust("logs backtraces")
    injector = injection.Nth()
    injector.choose("objects")
    unbind_but_keep_enabled(rig)
    with open(PCI / "drivers" / DRIVER / "bind", "wb", 0) as file:
        for nth in itertools.count(1):
            rig.dut.unbind()
            _, reached = injector.attempt(nth, lambda: file.write(rig.dut.pci.name.encode()))
            modes = [path.read_text() for path in rig.dut.pci.glob("msi_irqs/*")]
            if modes == ["msi\n"] or reached < nth:
                break
    ksft_eq(modes, ["msi\n"])
    rig.dut.configure()
    rig.ping()
    with Traffic(rig):
        ksft_eq(rig.dut.refusal("ethtool -L DEV combined 2"), "Invalid argument")


def resize_without_slots(rig):
    """The two rings' arrays of slots are the first large objects that a resize asks for."""
    card = small_card(rig)
    injection.prepare_twice()
    wait_for("the link", rig.dut.carrier)
    before = card.rings(), running_rings(rig)
    for size in range(512, 3584, 512):
        error = injection.twice_after(size, lambda: card.set_rings(SMALLEST_RING + 8))
        ksft_eq((error, card.rings(), running_rings(rig)), (errno.ENOMEM, *before), f"after {size}")
    rig.ping(1500)


def mtu(rig):
    card = small_card(rig)
    defer(rig.set_peer_mtu, 1500)
    rig.set_peer_mtu(9000)
    defer(card.set_mtu, 1500)
    sweep(
        lambda: card.set_mtu(9000),
        lambda: card.set_mtu(1500),
        lambda: rig.dut.read("mtu") == "9000",
        lambda: running_rings(rig),
        rig.dut.carrier,
    )
    rig.ping(9000)
    closing_frees_all(rig)


def mtu_without_xarray_nodes(rig):
    """The page pool notes a mapping with bottom halves off, where its retry must not sleep."""
    card = small_card(rig)
    defer(card.set_mtu, 1500)
    error, reached = injection.without_xarray_nodes(lambda: card.set_mtu(9000))
    ksft_in((error, rig.dut.read("mtu")), [(0, "9000"), (errno.ENOMEM, "1500")])
    ksft_true(reached or error, "too few nodes were asked for")
    rig.ping(1500)


def xdp_attach(rig):
    card = small_card(rig)
    with open(syscalls.load_xdp(), "rb", 0) as program:
        defer(card.set_xdp, -1)
        sweep(
            lambda: card.set_xdp(program.fileno()),
            lambda: card.set_xdp(-1),
            lambda: card.xdp_id() != 0,
            lambda: running_rings(rig),
            rig.dut.carrier,
        )
    number = card.xdp_id()
    rig.ping(1500)
    closing_frees_all(rig)
    card.set_xdp(-1)
    wait_for("the program to be freed", lambda: not syscalls.program_exists(number))


def tunnel(rig):
    """Make the far end of a tunnel. Return the near end, and a function that gives it a port."""
    rig.peer.ip(
        f"link add t0 up type udptun local {rig.peer.v4} remote {rig.dut.v4} port {PORT}",
        f"address add {INNER[1]}/24 dev t0",
    )
    defer(rig.peer.ip, "link del t0")
    near = link("t0")
    defer(lambda: tunnel_exists() and near.delete())
    return near, functools.partial(near.set_tunnel, rig.dut.v4, rig.peer.v4)


def tunnel_exists():
    return os.path.exists("/sys/class/net/t0")


def tunnel_carries(rig):
    cmd(f"ip address add {INNER[0]}/24 dev t0")
    rig.ping(1400, INNER)


def open_ports():
    rows = Path("/proc/thread-self/net/udp").read_text().splitlines()[1:]
    return [int(row.split()[1].split(":")[1], 16) for row in rows]


def newlink(rig):
    near, set_port = tunnel(rig)
    sweep(lambda: set_port(PORT), near.delete, tunnel_exists, open_ports, errors=NOT_REGISTERED)
    tunnel_carries(rig)
    near.delete()
    ksft_eq(open_ports(), [])


def changelink(rig):
    near, set_port = tunnel(rig)
    set_port(OTHER_PORT)
    sweep(
        lambda: set_port(PORT),
        lambda: set_port(OTHER_PORT),
        lambda: open_ports() == [PORT],
        lambda: (open_ports(), near.settings()),
    )
    tunnel_carries(rig)


@contextlib.contextmanager
def hoard(rig, size):
    """Yield a socket that keeps what the card receives, and a function that sends it more.

    The card's pool then has to find new pages, and cannot just recycle.
    """
    with rig.dut.socket(*UDP) as near, rig.peer.socket(*UDP) as far:
        near.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 27)
        near.bind((rig.dut.v4, 0))
        for sock in near, far:
            sock.setblocking(False)

        def send(count):
            for _ in range(count):
                with contextlib.suppress(OSError):
                    far.sendto(bytes(size), near.getsockname())

        yield near, send


def refills_failed(rig):
    (queues,) = netdev().qstats_get({"ifindex": int(rig.dut.read("ifindex"))}, dump=True)
    return queues["rx-alloc-fail"]


def random_failures(rig):
    """Each injector in turn, under TCP through the tunnel over the card."""
    small_card(rig)
    tunnel(rig)[1](PORT)
    tunnel_carries(rig)
    with Traffic(rig, INNER) as traffic:
        goals = (500, 100, 5000) if STRESS else (20, 5, 100)
        for injector, goal in zip(injection.INJECTORS, goals, strict=True):
            refills = refills_failed(rig)
            with injection.at_random(injector) as count:
                # Each step waits for one more, so that a slow machine has time for all.
                while (seen := count()) < goal:
                    with hoard(rig, 1400) as (_, send):
                        send(200 if STRESS else 0)
                        wait_for("a fault", lambda: send(10) or count() > seen, 0)  # noqa: B023
            refills = refills_failed(rig) - refills
            ksft_pr(f"{injector}: {seen} faults, {refills} of them in the card's poll")
        traffic.flows()
    closing_frees_all(rig)


main(
    [
        probe,
        open_card,
        resize,
        more_queues,
        msi_stands_in_for_msix,
        resize_without_slots,
        mtu,
        mtu_without_xarray_nodes,
        xdp_attach,
        newlink,
        changelink,
        random_failures,
    ]
)
