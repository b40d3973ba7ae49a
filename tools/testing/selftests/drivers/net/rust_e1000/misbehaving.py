#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# guests: rust_e1000
# slow guests: igb
"""A card that reports nonsense, reads as all ones, has a bad EEPROM or interrupts for nothing.

life_cycle.py has the transmitter that stops. The KUnit suite rust_net_nic_rings has the descriptors
that QEMU cannot be made to write.
"""

import contextlib
import mmap
import os
import re
from pathlib import Path

from ksft import KsftSkipEx, cmd, defer, ksft_eq, ksft_in, ksft_true
from rig import (
    DRIVER,
    ICS,
    IMC,
    IMS,
    IS_IGB,
    RCTL,
    STRESS,
    main,
    only_emulated,
    only_on,
    only_rust,
    repeating,
    wait_for,
    write,
)
from traffic import Traffic, frame, receive, tap

STATUS, EECD = 0x08, 0x10
RCTL_LONG_FRAMES, RCTL_BUFFERS_OF_256 = 1 << 5, 3 << 16
# The high byte of the PCI command leaves bus mastering to the driver.
PCI_COMMAND_HIGH, INTX_DISABLE, PCI_ROM = 0x05, 1 << 2, 0x30
ONES = 0xFFFFFFFF


def length_errors(rig):
    return int(rig.dut.read("statistics/rx_length_errors"))


def impossible_lengths(rig):
    """Behind the driver's back, have the card cut frames into more buffers than a packet holds."""
    only_on("e1000")
    only_rust("drops every frame that takes several buffers")
    defer(rig.set_peer_mtu, 1500)
    rig.set_peer_mtu(16110)
    control = rig.dut.register(RCTL)
    rig.dut.register(RCTL, control | RCTL_LONG_FRAMES | RCTL_BUFFERS_OF_256)
    defer(rig.dut.register, RCTL, control)
    rig.ping()
    before = length_errors(rig)
    # With its checksum, the first takes one byte of a seventeenth buffer. All go round the ring.
    sizes = (4093, 4096, 8188, 9000, 16124) * 2
    with tap(rig.dut) as near, tap(rig.peer) as far:
        for size, fits in zip(sizes, (60, 252, 253, 1514, 4092) * 2, strict=True):
            far.send(frame(rig.dut.mac, size))
            far.send(good := frame(rig.dut.mac, fits))
            ksft_true(receive(near)[0] == good, f"{fits} bytes after {size}")
    ksft_eq(length_errors(rig) - before, len(sizes))


@contextlib.contextmanager
def config_word(device, offset, size, change):
    with open(device / "config", "r+b", 0) as config:
        old = os.pread(config.fileno(), size, offset)
        new = change(int.from_bytes(old, "little")).to_bytes(size, "little")
        os.pwrite(config.fileno(), new, offset)
        try:
            yield
        finally:
            os.pwrite(config.fileno(), old, offset)


@contextlib.contextmanager
def all_ones(rig):
    """Make the card look as a dead one does on a real bus. In QEMU that would read as zeros.

    The neighbour has a ROM of all ones, which this lays over the card's registers.
    """
    registers = int((rig.dut.pci / "resource").read_text().split()[0], 16)
    with (
        config_word(rig.dut.pci, PCI_COMMAND_HIGH, 1, lambda byte: byte | INTX_DISABLE),
        config_word(
            (neighbour(rig) / "device").resolve().parent, PCI_ROM, 4, lambda _: registers | 1
        ),
    ):
        if rig.dut.register(STATUS) != ONES:
            raise KsftSkipEx("needs a ROM of all ones on the neighbour")
        yield


def neighbour(rig):
    """Return the disk that shares the card's interrupt."""
    for disk in Path("/sys/block").glob("vd*"):
        pci = (disk / "device").resolve().parent
        if (pci / "irq").read_text() == (rig.dut.pci / "irq").read_text():
            return disk
    raise KsftSkipEx("needs a virtio disk on the card's interrupt")


def read_disk(disk, count):
    """Raise the shared interrupt."""
    with open(os.open(f"/dev/{disk.name}", os.O_RDONLY | os.O_DIRECT), "rb", 0) as file:
        for _ in range(count):
            os.preadv(file.fileno(), [mmap.mmap(-1, 4096)], 0)


def all_ones_while_running(rig):
    """The driver takes the link down and believes no counter. It goes on when the card does."""
    only_rust("believes what it reads")
    with Traffic(rig) as traffic:
        # Not all errors: QEMU's igb counts each ARP packet of the peer's as too short.
        errors = int(rig.dut.read("statistics/rx_crc_errors"))
        with all_ones(rig):
            read_disk(neighbour(rig), 10)
            wait_for("the carrier to go", lambda: not rig.dut.carrier())
            refusals = {"-S DEV": None, "-r DEV": None, "-G DEV rx 128": None}
            if STRESS:
                refusals |= {"DEV": None, "-e DEV": "No such device", "-K DEV rxvlan off": None}
            if STRESS and not IS_IGB:
                # A self-test that fails says so in its results alone.
                refusals |= {"-d DEV": None, "-t DEV": "", "-p DEV 1": "No such device"}
            for command, expected in refusals.items():
                ksft_eq(rig.dut.refusal(f"ethtool {command}"), expected, command)
        defer(rig.dut.run, "ethtool -G DEV rx 256")
        if STRESS:
            defer(rig.dut.run, "ethtool -K DEV rxvlan on")
        traffic.flows()
        ksft_eq(int(rig.dut.read("statistics/rx_crc_errors")), errors)


def all_ones_at_open_and_probe(rig):
    only_rust("believes what it reads")
    defer(rig.reset)
    rig.dut.ip("link set DEV down")
    with all_ones(rig):
        ksft_in("No such device", rig.dut.run("ip link set DEV up", fail=False).stderr)
        rig.dut.bind(DRIVER)
        ksft_eq(rig.dut.driver(), None)


def noisy_eeprom(card):
    """Keep deselecting the EEPROM, so that words which are being read end in ones."""
    return repeating(lambda: card.register(EECD, 0), 0.002)


def bad_eeprom_checksum(rig):
    """The card is bound with no address, and works once the user has given it one."""
    only_emulated("could damage the EEPROM")
    only_on("e1000")
    only_rust("dumps the EEPROM to the log")

    def binds_with_no_address():
        rig.dut.bind(DRIVER)
        ksft_eq(rig.dut.driver(), DRIVER)
        (address,) = rig.dut.pci.glob("net/*/address")
        return address.read_text() == "00:00:00:00:00:00\n" and address.parent.name

    defer(rig.reset)
    with noisy_eeprom(rig.dut):
        name = wait_for("a bad checksum", binds_with_no_address)
    ksft_eq(rig.dut.refusal(f"ip link set {name} up"), "Cannot assign requested address")
    cmd(f"ip link set {name} address {rig.dut.mac}")
    rig.dut.configure()
    rig.ping(1500)


def spurious_interrupts(rig):
    """Each cause alone and then all, with nothing behind them, and unmasked if need be."""
    with Traffic(rig) as traffic:
        flaps = rig.dut.read("carrier_down_count")
        for _ in range(10 if STRESS else 1):
            for causes in (*(1 << bit for bit in range(17)), 0x1FFFF):
                rig.dut.register(IMS, causes)
                rig.dut.register(ICS, causes)
        traffic.flows()
        ksft_eq(rig.dut.read("carrier_down_count"), flaps)


def shared_interrupt(rig):
    """A neighbour interrupts all the time, while the card runs, restarts, closes and is unbound."""
    disk = neighbour(rig)
    with repeating(lambda: read_disk(disk, 4), 0.01):
        with Traffic(rig) as traffic:
            for _ in range(3):
                rig.dut.ip("link set DEV down", "link set DEV up", "link set DEV mtu 9000")
                rig.reset()
                traffic.flows()


def neighbours_interrupt_is_not_claimed(rig):
    """A driver that claims all would hide a stuck line from the kernel, and poll for nothing."""
    only_on("e1000")
    disk = neighbour(rig)
    tracer = Path("/sys/kernel/tracing/instances/shared_interrupt")
    if not tracer.parent.is_dir():
        raise KsftSkipEx("needs tracefs")
    tracer.mkdir()
    defer(tracer.rmdir)
    for event in ("entry", "exit"):
        write(tracer / f"events/irq/irq_handler_{event}/enable", 1)

    def declines():
        read_disk(disk, 1)
        return re.search(rf"name={rig.dut.name}\n.*ret=unhandled", (tracer / "trace").read_text())

    wait_for("the driver to decline an interrupt", declines)


def lost_interrupt_mask(rig):
    """The driver also polls by the clock, and so gets its interrupts back."""
    only_rust("never unmasks them again")
    mask = wait_for("interrupts to be unmasked", lambda: rig.dut.register(IMS))
    rig.dut.register(IMC, ONES)
    wait_for("them to be unmasked again", lambda: rig.dut.register(IMS) == mask)
    rig.ping()


main(
    [
        impossible_lengths,
        lost_interrupt_mask,
        spurious_interrupts,
        neighbours_interrupt_is_not_claimed,
        all_ones_while_running,
        all_ones_at_open_and_probe,
        bad_eeprom_checksum,
    ]
    + [shared_interrupt] * STRESS
)
