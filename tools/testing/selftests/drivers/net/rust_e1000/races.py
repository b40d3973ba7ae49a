#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# guests: rust_e1000
# slow guests: igb
"""Several processes change, move and remove the card and a tunnel over it, under traffic.

With STRESS=1 there are 5,000 operations or more, and otherwise a few of each kind. SEED decides
what each process does, but not how the processes interleave.

QEMU's card hears nothing for a second after each restart, so an endless race would see no received
traffic. It is run in rounds instead, each of which begins when traffic flows again.
"""

import contextlib
import itertools
import multiprocessing
import os
import random
import signal
import socket
import time
import traceback
from collections import Counter
from pathlib import Path

from ksft import KsftFailEx, cmd, defer, ksft_eq, ksft_pr
from race_operations import CARD, INNER, LOSSES, PORT, TUNNEL, Racer, tolerating
from race_traffic import Flows
from rig import IS_IGB, PCI, STRESS, main, only_rust, override, wait_for, write
from rtnl import IFLA_MTU, u32

SEED = int(os.environ.get("SEED", 1))
ROUND, PROCESSES = 50, 4
# Seconds. An operation may have to wait for all the others of its round.
PATIENCE = 400

# How many of each there are in the long runs of two cards together. The rare ones take a second.
COUNTS = {
    (CARD, "down"): 300,
    (CARD, "mtu"): 300,
    (CARD, "rings"): 300,
    (CARD, "features"): 1200,
    (CARD, "link_flap"): 50,
    (CARD, "xdp_attach"): 100,
    (CARD, "xdp_detach"): 100,
    (CARD, "move"): 60,
    (CARD, "delete_namespace"): 30,
    (CARD, "unbind"): 30,
    (CARD, "hot_unplug"): 25,
    (CARD, "rmmod"): 25,
    (TUNNEL, "down"): 1400,
    (TUNNEL, "mtu"): 1400,
    (TUNNEL, "features"): 1500,
    (TUNNEL, "changelink"): 3000,
    (TUNNEL, "move"): 80,
    (TUNNEL, "delete_namespace"): 30,
    (TUNNEL, "dellink"): 45,
    (TUNNEL, "rmmod"): 25,
} | ({(CARD, "channels"): 1200} if IS_IGB else {})
NEED_THE_MONITOR = "link_flap", "hot_unplug"


def plan(rng, counts):
    """Return the rounds. Half leave the card alone, so that the tunnel receives throughout."""
    kinds = rng.sample(list(counts), counts.total(), counts=list(counts.values()))
    kinds.sort(key=lambda kind: kind[0] == CARD)
    calm, rough = kinds[: len(kinds) // 2], kinds[len(kinds) // 2 :]
    rng.shuffle(rough)
    halves = (itertools.batched(half, ROUND, strict=False) for half in (calm, rough))
    return [batch for pair in zip(*halves, strict=True) for batch in pair]


def deal(rng, kinds):
    """Share a round among the processes, with a seed for each operation. The first is this one."""
    shares = [[] for _ in range(PROCESSES)]
    for dev, name in kinds:
        share = shares[0] if name in NEED_THE_MONITOR else min(shares[::-1], key=len)
        share.append((dev, name, rng.getrandbits(64)))
    return shares


def attempts():
    """Yield ever more seldom: an emulated CPU that polls keeps the other from what it waits for."""
    deadline, pause = time.monotonic() + PATIENCE, 0.02
    while time.monotonic() < deadline:
        yield
        time.sleep(pause)
        pause = min(pause * 1.5, 0.3)


def perform(racer, share):
    """Try each operation until it takes effect. Count those, and the errors on the way."""
    done, lost = Counter(), Counter()
    for dev, name, seed in share:
        rng, errors = random.Random(seed), []
        for _ in attempts():
            try:
                with tolerating(LOSSES[dev, name], errors):
                    getattr(racer, name)(rng, dev)
                    break
            finally:
                racer.mend(dev)
        else:
            raise KsftFailEx(f"{name} on {dev} never took effect: {Counter(errors)}")
        done[dev, name] += 1
        lost.update(errors)
    return done, lost


def serve(racer, pipe):
    racer.start()
    while True:
        share = pipe.recv()
        try:
            pipe.send(perform(racer, share))
        except Exception:
            pipe.send(traceback.format_exc())


def spawn(job, *args):
    """Run a function in a child process, until the end of the case."""

    def child():
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        job(*args)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    defer(process.join)
    defer(process.terminate)


def prepare(rig):
    """Make the far end of the tunnel, and keep the kernel from acting on the card by itself."""
    cmd("modprobe -a fou ipip rust_udptun")
    rig.peer.ip(
        f"neighbour replace {rig.dut.v4} lladdr {rig.dut.mac} dev DEV",
        f"fou add port {PORT} ipproto 4",
        f"link add name t0 up type ipip local {rig.peer.v4} remote {rig.dut.v4}"
        f" encap fou encap-sport {PORT} encap-dport {PORT}",
        f"address add {INNER[1]}/24 dev t0",
    )
    defer(rig.peer.ip, "link del t0", f"fou del port {PORT}")
    override("/proc/sys/net/core/fb_tunnels_only_for_init_net", 1)
    # The peer's end is for IPv4, and would count what IPv6 sends by itself as damaged.
    override("/proc/sys/net/ipv6/conf/default/disable_ipv6", 1)
    override("/proc/sys/net/core/devconf_inherit_init_net", 1)
    # The C driver would take the card whenever it is plugged in.
    override(PCI / "drivers_autoprobe", 0)

    # See take_over_the_slot() in life_cycle.py.
    pciehp = Path("/sys/bus/pci_express/drivers/pciehp")
    (service,) = pciehp.glob(f"{rig.dut.slot}:*")
    write(pciehp / "unbind", service.name)
    defer(write, pciehp / "bind", service.name)
    defer(cmd, f"setpci -s {rig.dut.slot} CAP_EXP+1a.w=0:0")


def await_traffic(racer, flows, which):
    # A change that lost a race half way may have left the tunnel on another socket.
    with tolerating(LOSSES[TUNNEL, "changelink"]):
        racer.set_tunnel()
    flows.begin_epoch()
    for _ in attempts():
        if not flows.stalled(which):
            return
        racer.mend(CARD)
        racer.mend(TUNNEL)
    raise KsftFailEx(f"no traffic: {flows.stalled(which)}")


def holdings():
    """Return what a lost race could leave too much or too little of."""
    return {
        "interfaces": sorted(name for _, name in socket.if_nameindex()),
        "interrupts": Path("/proc/interrupts").read_text().count(CARD),
        "sockets": sorted(
            row.split()[1]
            for table in ("udp", "udp6")
            for row in Path("/proc/thread-self/net", table).read_text().splitlines()[1:]
        ),
    }


def race(rig):
    prepare(rig)
    racer, pipes = Racer(rig), []
    for _ in range(PROCESSES - 1):
        ours, theirs = multiprocessing.Pipe()
        spawn(serve, racer, theirs)
        theirs.close()
        pipes.append(ours)
    racer.start()
    racer.mend_tunnel()
    defer(racer.rtnl.delete, TUNNEL)
    flows = Flows(rig, {"the card": (rig.dut.v4, rig.peer.v4), "the tunnel": INNER})
    defer(flows.close)
    damaged = rig.dut.damaged(), rig.peer.damaged()
    held, queues = holdings(), racer.rtnl.channels(CARD)
    spawn(flows.pump, SEED)

    rng, done, lost = random.Random(SEED), Counter(), Counter()
    counts = Counter(
        {kind: (n + 1) // 2 if STRESS else max(n // 400, 1) for kind, n in COUNTS.items()}
    )
    for number, operations in enumerate(plan(rng, counts), 1):
        await_traffic(racer, flows, flows.datagrams)
        mine, *others = deal(rng, operations)
        for pipe, share in zip(pipes, others, strict=True):
            pipe.send(share)
        for result in perform(racer, mine), *(pipe.recv() for pipe in pipes):
            if isinstance(result, str):
                raise KsftFailEx(result)
            done += result[0]
            lost += result[1]
        if number % 4 == 0:
            ksft_pr(f"SEED={SEED}: {done.total()} operations")

    await_traffic(racer, flows, flows.datagrams)
    for dev, mtu in (CARD, 1500), (TUNNEL, 1472):
        racer.rtnl.set(dev, u32(IFLA_MTU, mtu))
    racer.rtnl.set_channels(CARD, queues)
    await_traffic(racer, flows, flows.all)
    rig.ping(1500)

    ksft_pr(f"{done.total()} operations took effect, in {number} rounds")
    for device in CARD, TUNNEL:
        ksft_pr(f"on {device}:", {name: done[dev, name] for dev, name in counts if dev == device})
    ksft_pr("attempts that were refused:", dict(lost))
    ksft_pr("bytes received:", {flow.name: flow.received for flow in flows.all})
    # A namespace takes its devices with it some time after it is closed.
    with contextlib.suppress(KsftFailEx):
        wait_for("the namespaces to go", lambda: holdings() == held)
    ksft_eq(holdings(), held)
    ksft_eq([flow.name for flow in flows.all if flow.wrong], [], "wrong data")
    ksft_eq((rig.dut.damaged(), rig.peer.damaged()), damaged, "damaged packets")


def races(rig):
    only_rust("also drives the peer")
    # First, in case the kernel dies, and last, to be beside any other failure.
    ksft_pr(f"SEED={SEED}")
    defer(ksft_pr, f"SEED={SEED}")
    race(rig)


main([races], real=False)
