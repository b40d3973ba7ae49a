#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# guests: e1000
# slow guests: e1000-82544gc e1000-82545em igb
"""What every model must do: bind, follow the link, move and count packets, and let go."""

import json
import os

from ksft import NetdevFamily, cmd, defer, ksft_eq, ksft_ge, ksft_gt, ksft_lt, ksft_true
from rig import (
    C_DRIVER,
    DRIVER,
    ENABLE,
    IMS,
    IS_IGB,
    NETIF,
    PCI,
    RCTL,
    SIOCGMIIREG,
    TCTL,
    TDT,
    main,
    only_emulated,
    only_on,
    only_rust,
    override,
    use_queue,
    wait_for,
    write,
)
from traffic import Traffic, frame, octets, receive, tap

MII_BMCR, BMCR_PDOWN = 0, 1 << 11


def binds_by_its_id(rig):
    only_rust("also drives the peer")
    alias = (rig.dut.pci / "modalias").read_text().strip()
    ksft_true(DRIVER in cmd(f"modprobe --resolve-alias {alias}").stdout.split())
    defer(rig.reset)
    rig.dut.unbind()
    write(rig.dut.pci / "driver_override", "")
    write(PCI / "drivers" / DRIVER / "bind", rig.dut.pci.name)
    ksft_eq(rig.dut.driver(), DRIVER)


def address_comes_from_the_eeprom(rig):
    # QEMU's card keeps its address registers over a reset, so put another address there first.
    rig.dut.run("ip link set DEV address 00:00:5e:00:53:77")
    rig.reset()
    ksft_eq(rig.dut.read("address"), rig.dut.mac)
    ksft_eq(rig.dut.run("ethtool -P DEV").stdout.split()[-1], rig.dut.mac)
    # A real card's second port differs from the EEPROM, and a server's may have its own address.
    if NETIF:
        return
    dump = rig.dut.run("ethtool -e DEV length 6").stdout
    ksft_eq(bytes.fromhex(dump.split(":")[-1]), octets(rig.dut.mac))


def carrier_follows_the_cable(rig):
    only_emulated("pulls the cable")
    ksft_eq((rig.dut.read("speed"), rig.dut.read("duplex")), ("1000", "full"))
    defer(rig.cable, True)
    with Traffic(rig) as traffic:
        rig.cable(False)
        wait_for("the carrier to go", lambda: not rig.dut.carrier())
        ksft_eq(rig.dut.read("speed"), "-1")
        rig.cable(True)
        wait_for("the carrier", rig.dut.carrier)
        traffic.flows()


def burst_at_a_stalled_card(rig, count, size):
    """Send frames while the transmitter is off. Return the bytes that the driver took."""
    use_queue()
    frames = [frame(rig.peer.mac, size) for _ in range(count)]
    control = rig.dut.register(TCTL)
    with tap(rig.dut) as near, tap(rig.peer) as far:
        rig.dut.register(TCTL, control & ~ENABLE)
        for data in frames:
            near.send(data)
        taken = rig.dut.inflight()
        rig.dut.register(TCTL, control)
        if IS_IGB:
            # QEMU's waits for a doorbell, and the queue is stopped.
            rig.dut.register(TDT, rig.dut.register(TDT))
        ksft_true(all(receive(far)[0] == data for data in frames), "lost or out of order")
    wait_for("every byte to be completed", lambda: not rig.dut.inflight())
    return taken


def full_ring_stops_and_wakes_the_queue(rig):
    rig.dut.change("ethtool -G DEV tx 64", "ethtool -G DEV tx 256")
    rig.ping()
    override(rig.dut.sysfs("queues/tx-0/byte_queue_limits/limit_min"), 1 << 24)
    before = rig.dut.statistics()
    taken = burst_at_a_stalled_card(rig, 150, 1000)
    ksft_ge(taken, 1000)
    ksft_lt(taken, 64 * 1000)
    after = rig.dut.statistics()
    ksft_gt(after["tx_restart_queue"], before["tx_restart_queue"])
    ksft_eq(after["tx_timeout_count"], before["tx_timeout_count"])


def byte_limit_stops_and_wakes_the_queue(rig):
    for limit in ("limit_max", "limit_min", "limit"):
        override(rig.dut.sysfs(f"queues/tx-0/byte_queue_limits/{limit}"), 10_000)
    # A new limit counts from the next completion.
    use_queue()
    rig.ping()
    taken = burst_at_a_stalled_card(rig, 100, 1000)
    ksft_ge(taken, 10_000)
    ksft_lt(taken, 12_000)


def exchange_in_silence(rig, read):
    """Send 20 frames of 500 bytes and take 30 of 700. Return how the counters moved."""
    for card in (rig.dut, rig.peer):
        card.run("ip address flush dev DEV")
        defer(card.add_addresses)
        card.change(*(f"sysctl net.ipv6.conf.DEV.disable_ipv6={n}" for n in (1, 0)))

    def exchange(sent, received):
        for source, sink, card, count, size in (
            (near, far, rig.peer, sent, 500),
            (far, near, rig.dut, received, 700),
        ):
            for _ in range(count):
                source.send(frame(card.mac, size))
                receive(sink)
        wait_for("completions", lambda: not rig.dut.inflight())

    with tap(rig.dut) as near, tap(rig.peer) as far:
        exchange(1, 1)
        before = read()
        exchange(20, 30)
    return lambda: {name: value - before[name] for name, value in read().items()}


def statistics_are_exact(rig):
    only_rust("counts late, and has no queue statistics")
    netdev = NetdevFamily()
    keys = ("tx_packets", "tx_bytes", "rx_packets", "rx_bytes")

    def read():
        (queues,) = netdev.qstats_get({"ifindex": int(rig.dut.read("ifindex"))}, dump=True)
        card = rig.dut.statistics()
        groups = json.loads(rig.dut.run("ethtool --json -S DEV --groups eth-mac").stdout)
        return (
            {f"link {key}": int(rig.dut.read(f"statistics/{key}")) for key in keys}
            | {f"queue {key}": queues[key.replace("_", "-")] for key in keys}
            | {f"card {key}": card[key] for key in keys}
            | {
                key: groups[0]["eth-mac"][key]
                for key in ("FramesTransmittedOK", "FramesReceivedOK")
            }
        )

    moved = exchange_in_silence(rig, read)
    expected = {"FramesTransmittedOK": 20, "FramesReceivedOK": 30}
    # The card counts the frame check sequence, and the stack does not.
    for source, extra in (("link", 0), ("queue", 0), ("card", 4)):
        counts = (20, 20 * (500 + extra), 30, 30 * (700 + extra))
        expected |= {f"{source} {key}": count for key, count in zip(keys, counts, strict=True)}
    ksft_eq(moved(), expected)


def is_quiet(card):
    ksft_eq((card.register(RCTL) & ENABLE, card.register(TCTL) & ENABLE), (0, 0))
    ksft_eq(card.register(IMS), 0)


def down_and_up_under_traffic(rig):
    with Traffic(rig) as traffic:
        for _ in range(2):
            packets = int(rig.dut.read("statistics/rx_packets"))
            rig.dut.ip("link set DEV down")
            is_quiet(rig.dut)
            ksft_ge(int(rig.dut.read("statistics/rx_packets")), packets)
            rig.dut.ip("link set DEV up", "link set DEV down", "link set DEV up")
            traffic.flows()


def phy_has_power_only_while_open(rig):
    only_on("igb")

    def is_off():
        return bool(rig.dut.mii(SIOCGMIIREG, MII_BMCR)[1] & BMCR_PDOWN)

    defer(rig.reset)
    rig.dut.bind(DRIVER)
    rig.dut.run(f"ip link set {rig.dut.first_name()} name DEV")
    states = [is_off()]
    for state in "up", "down":
        rig.dut.ip(f"link set DEV {state}")
        states.append(is_off())
    ksft_eq(states, [True, False, True])


def unbind_under_traffic(rig):
    with Traffic(rig) as traffic:
        rig.dut.unbind()
        ksft_true(not rig.dut.sysfs("").exists())
        is_quiet(rig.dut)
        rig.reset()
        traffic.flows()


def rmmod_under_traffic(rig):
    only_rust("also drives the peer")
    with Traffic(rig) as traffic:
        cmd(f"rmmod {DRIVER}")
        ksft_true(not os.path.exists(f"/sys/module/{DRIVER}"))
        is_quiet(rig.dut)
        rig.reset()
        traffic.flows()


def each_card_has_its_own_driver(rig):
    """One stream lives through a change to the C driver and back."""
    theirs = rig.peer_driver()
    with Traffic(rig) as traffic:
        for driver in (C_DRIVER, DRIVER):
            rig.reset(driver)
            ksft_eq(rig.dut.run("ethtool -i DEV").stdout.split()[1], driver)
            ksft_eq(rig.peer_driver(), theirs)
            traffic.flows()


main(
    [
        binds_by_its_id,
        address_comes_from_the_eeprom,
        carrier_follows_the_cable,
        full_ring_stops_and_wakes_the_queue,
        byte_limit_stops_and_wakes_the_queue,
        statistics_are_exact,
        down_and_up_under_traffic,
        phy_has_power_only_while_open,
        unbind_under_traffic,
        rmmod_under_traffic,
        each_card_has_its_own_driver,
    ]
)
