#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# guests: rust_e1000
# slow guests: igb
# stress: dma
"""The card hangs, sleeps, reports errors and leaves its slot, and the driver copes."""

import os
import time
from pathlib import Path

from ksft import KsftNamedVariant, cmd, defer, ksft_eq, ksft_in, ksft_true, ksft_variants
from rig import (
    DRIVER,
    ENABLE,
    IS_IGB,
    PCI,
    RCTL,
    TCTL,
    main,
    only_emulated,
    only_rust,
    override,
    suspend,
    use_queue,
    wait_for,
    write,
)
from traffic import Traffic, frame, tap

PCI_COMMAND, PCI_COMMAND_MASTER = 4, 4
# The power and power indicator bits of the Slot Control register.
SLOT_ON, SLOT_UNPOWERED, SLOT_EMPTY = 0x100, 0x500, 0x700


def set_bus_master(card, on):
    with open(card.pci / "config", "r+b", 0) as config:
        command = os.pread(config.fileno(), 1, PCI_COMMAND)[0] & ~PCI_COMMAND_MASTER
        os.pwrite(config.fileno(), bytes([command | on * PCI_COMMAND_MASTER]), PCI_COMMAND)


def lose_a_completion(rig):
    """Send one frame while the card cannot reach memory."""
    only_emulated("has the card forget what it could not read")
    only_rust("logs such a hang for ever, and never resets")
    use_queue()
    with tap(rig.dut) as sock:
        set_bus_master(rig.dut, False)
        sock.send(frame(rig.peer.mac))
        time.sleep(0.3)
        set_bus_master(rig.dut, True)


def timeouts(rig):
    return rig.dut.statistics()["tx_timeout_count"]


def hang_under_traffic(rig):
    before = timeouts(rig)
    with Traffic(rig) as traffic:
        lose_a_completion(rig)
        wait_for("a transmit timeout", lambda: timeouts(rig) > before, 0.5)
        traffic.flows()


def hang_of_one_packet(rig):
    """Nothing stops the queue here, so the stack's own watchdog sees nothing wrong."""
    override(rig.dut.sysfs("queues/tx-0/byte_queue_limits/limit_min"), 1 << 24)
    use_queue()
    rig.ping()
    before = timeouts(rig)
    lose_a_completion(rig)
    wait_for("a transmit timeout", lambda: timeouts(rig) > before, 0.5)
    rig.ping()
    wait_for("every byte to be completed", lambda: not rig.dut.inflight())


def await_the_watchdog(rig):
    """Return at the moment when the reset is due, or has just begun."""
    counters = ("queues/tx-0/tx_timeout", "carrier_down_count")
    before = list(map(rig.dut.read, counters))
    lose_a_completion(rig)
    wait_for("a transmit timeout", lambda: list(map(rig.dut.read, counters)) != before, 0.001)


def close_races_with_the_reset(rig):
    with Traffic(rig) as traffic:
        for provoke in (lose_a_completion, await_the_watchdog):
            provoke(rig)
            rig.dut.ip("link set DEV down")
            # Time for a reset that was wrongly left queued to bring the card back.
            time.sleep(1)
            ksft_eq(rig.dut.register(RCTL) & ENABLE, 0)
            ksft_eq(rig.dut.register(TCTL) & ENABLE, 0)
            rig.dut.ip("link set DEV up")
            traffic.flows()


def rmmod_races_with_the_reset(rig):
    only_rust("also drives the peer")
    with Traffic(rig) as traffic:
        await_the_watchdog(rig)
        cmd(f"rmmod {DRIVER}")
        ksft_eq(rig.dut.register(RCTL) & ENABLE, 0)
        rig.reset()
        traffic.flows()


def link_loss_with_frames_in_the_ring(rig):
    """A real card stops its DMA without a link, so the driver must take the frames back."""
    only_emulated("pulls the cable")
    defer(rig.cable, True)
    lose_a_completion(rig)
    rig.cable(False)
    wait_for("the carrier to go", lambda: not rig.dut.carrier())
    wait_for("the ring to be emptied", lambda: not rig.dut.inflight())
    rig.cable(True)
    rig.ping()


def suspend_keeps_the_settings(rig):
    address = "00:00:5e:00:53:77"
    defer(rig.reset)
    defer(rig.set_mtu, 1500)
    defer(rig.peer.run, "ip neighbour flush dev DEV")
    rig.set_mtu(9000)
    rig.dut.run(f"ip link set DEV address {address}")
    rig.dut.run("ethtool -G DEV rx 128 tx 512")
    addresses = rig.add_vlan()
    rig.ping(9000, addresses)
    with Traffic(rig, addresses) as traffic:
        suspend()
        traffic.flows()
    rig.ping(9000, addresses)
    rings = rig.dut.query("-g")
    ksft_eq((rings["rx"], rings["tx"], rig.dut.read("address")), (128, 512, address))


def suspend_leaves_a_closed_card_closed(rig):
    rig.dut.ip("link set DEV down")
    suspend()
    ksft_eq(rig.dut.read("operstate"), "down")
    ksft_eq(rig.dut.register(RCTL) & ENABLE, 0)
    rig.dut.ip("link set DEV up")
    rig.ping()


def inject_pci_error(rig, error):
    """Have the card's root port report an error, and wait for the PCI core's verdict."""
    only_emulated("injects a PCI error")
    with open("/dev/kmsg", "rb", 0) as log:
        log.seek(0, os.SEEK_END)
        os.set_blocking(log.fileno(), False)
        line = f"pcie_aer_inject_error slot0 {error}"
        ksft_in("OK", rig.qemu("human-monitor-command", **{"command-line": line}))

        def verdict():
            lines = iter(log.read, None)
            return next((line for line in lines if b"device recovery" in line), None)

        ksft_in(b"recovery successful", wait_for("the recovery", verdict))


@ksft_variants([KsftNamedVariant("fatal", "DLP"), KsftNamedVariant("non_fatal", "POISON_TLP")])
def pci_error_under_traffic(rig, error):
    with Traffic(rig) as traffic:
        inject_pci_error(rig, error)
        traffic.flows()


def pci_error_leaves_a_closed_card_closed(rig):
    rig.dut.ip("link set DEV down")
    inject_pci_error(rig, "DLP")
    ksft_eq(rig.dut.register(RCTL) & ENABLE, 0)
    rig.dut.ip("link set DEV up")
    rig.ping()


def take_over_the_slot(rig):
    """Do pciehp's work by hand.

    Whatever the card's driver, pciehp takes its reset_lock and pci_rescan_remove_lock in both
    orders. Lockdep reports that, and then checks nothing more.
    """
    only_emulated("unplugs the card")
    # A port that suspends while it is empty would get its old Slot Control back on resuming.
    override(PCI / "devices" / rig.dut.slot / "power/control", "on")
    driver = Path("/sys/bus/pci_express/drivers/pciehp")
    (service,) = driver.glob(f"{rig.dut.slot}:*")
    write(driver / "unbind", service.name)
    defer(write, driver / "bind", service.name)
    # Writing Slot Status back clears its events, which pciehp would otherwise act on.
    defer(cmd, f"setpci -s {rig.dut.slot} CAP_EXP+1a.w=0:0")


def set_slot(rig, state):
    """Without power the card stops answering. With the indicator off too, QEMU takes it out."""
    cmd(f"setpci -s {rig.dut.slot} CAP_EXP+18.w={state:x}:{SLOT_EMPTY:x}")


def remove_device(rig):
    write(rig.dut.pci / "remove", 1)
    ksft_true(not rig.dut.sysfs("").exists())


def plug_in_again(rig):
    def slot_is_empty():
        devices = rig.qemu("qom-list", path="/machine/peripheral")
        return all(device["name"] != "nic0" for device in devices)

    wait_for("QEMU to remove the card", slot_is_empty)
    card = {"driver": rig.dut.model, "mac": rig.dut.mac, "romfile": ""}
    rig.qemu("device_add", id="nic0", bus="slot0", netdev="cable0", **card)
    set_slot(rig, SLOT_ON)
    write(PCI / "rescan", 1)
    rig.reset()


def hot_plug_under_traffic(rig):
    take_over_the_slot(rig)
    with Traffic(rig) as traffic:
        remove_device(rig)
        set_slot(rig, SLOT_EMPTY)
        plug_in_again(rig)
        traffic.flows()


def surprise_removal_under_traffic(rig):
    take_over_the_slot(rig)
    with Traffic(rig) as traffic:
        set_slot(rig, SLOT_EMPTY)
        remove_device(rig)
        plug_in_again(rig)
        traffic.flows()


def card_dies_unannounced(rig):
    """Settings are kept for later, but the card cannot be opened again."""
    take_over_the_slot(rig)
    with Traffic(rig) as traffic:
        set_slot(rig, SLOT_UNPOWERED)
        for command, expected in {
            "ethtool -S DEV": None,
            "ethtool -d DEV": "Operation not supported" if IS_IGB else None,
            "ethtool DEV": None,
            "ethtool -r DEV": None,
            "ethtool -G DEV rx 128": None,
            "ip link set DEV mtu 1400": None,
            "ip link set DEV promisc on": None,
            "ip link set DEV down": None,
            "ip link set DEV up": "Connection timed out",
        }.items():
            ksft_eq(rig.dut.refusal(command), expected, command)
        remove_device(rig)
        set_slot(rig, SLOT_EMPTY)
        plug_in_again(rig)
        traffic.flows()


main(
    [
        hang_under_traffic,
        hang_of_one_packet,
        close_races_with_the_reset,
        rmmod_races_with_the_reset,
        link_loss_with_frames_in_the_ring,
        suspend_keeps_the_settings,
        suspend_leaves_a_closed_card_closed,
        pci_error_under_traffic,
        pci_error_leaves_a_closed_card_closed,
        hot_plug_under_traffic,
        surprise_removal_under_traffic,
        card_dies_unannounced,
    ]
)
