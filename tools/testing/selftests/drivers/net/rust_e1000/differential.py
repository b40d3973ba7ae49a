#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# slow guests: e1000 e1000-82544gc e1000-82545em igb
"""The same commands give the same results on both drivers, but for the differences listed."""

import array
import difflib
import functools
import os
import re
from typing import NamedTuple

from ksft import ksft_eq, ksft_pr, ksft_true, ksft_variants
from rig import (
    C_DRIVER,
    DRIVER,
    IS_IGB,
    MAX_MTU,
    SIOCGMIIPHY,
    SIOCGMIIREG,
    SIOCSMIIREG,
    main,
    only_rust,
    wait_for,
    write,
)

# For the 82545's erratum 23 the C driver checks a ring's virtual address. Behind an IOMMU that is
# aligned only to a page, so a larger ring is refused by chance.
RX_RING = 128 if os.environ.get("DMA") == "iommu" else 4096


def settle(rig):
    wait_for("the carrier", rig.dut.carrier)


def settle_phy(rig):
    """Closing may restart the negotiation. QEMU's PHY then links, even if powered down."""
    wait_for("the link bit of STATUS", lambda: rig.dut.register(8) & 2)


def phy_registers(rig):
    return "\n".join(f"register {n} = {rig.dut.mii(SIOCGMIIREG, n)[1]:#x}" for n in (0, 2, 3, 4, 9))


def phy_address(rig):
    return rig.dut.mii(SIOCGMIIPHY)[0]


def bad_phy_registers(rig):
    lines = []
    for request in (SIOCGMIIREG, SIOCSMIIREG):
        try:
            lines.append(f"{rig.dut.mii(request, 0x22)}")
        except OSError as error:
            lines.append(error.strerror)
    return "\n".join(lines)


def register_dump(rig):
    """But for the heads and tails of the rings, which move."""
    rows = rig.dut.run("ethtool -d DEV hex on").stdout.splitlines()[2:]
    words = array.array("I", bytes.fromhex("".join(row.split(":")[1] for row in rows)))
    return "\n".join(
        f"word {n} = {word:#x}" for n, word in enumerate(words) if n not in (4, 5, 9, 10)
    )


def flip_eeprom_byte(rig):
    """QEMU ignores the write, so this compares only what the drivers say."""
    magic = (rig.dut.pci / "device").read_text().strip() + "8086"
    done = rig.dut.run(f"ethtool -E DEV magic {magic} offset 40 value 1", fail=False)
    return f"{done.stderr}status {done.ret}"


LINK = "ip -details link show DEV"

# Each group leaves the settings as it found them.
GROUPS = {
    "link": [LINK, "ethtool DEV", "ethtool -P DEV", "ethtool -T DEV"],
    "mii": [phy_address, phy_registers, bad_phy_registers],
    "registers": [register_dump],
    "information": ["ethtool -i DEV"],
    "features": [
        "ethtool -k DEV",
        "ethtool -K DEV sg off rxvlan off rx on rx-all on rx-fcs on",
        "ethtool -K DEV sg on rxvlan on tx off rx off rx-all off rx-fcs off",
        "ethtool -K DEV tx on txvlan off rx-vlan-filter off",
        "ethtool -K DEV txvlan on",
    ],
    "statistics": ["ethtool -S DEV"],
    "standard_statistics": ["ethtool -S DEV --all-groups", "ethtool -I -a DEV"],
    "rings": [
        "ethtool -g DEV",
        f"ethtool -G DEV rx {RX_RING} tx 48",
        "ethtool -g DEV",
        "ethtool -G DEV rx 4097",
        "ethtool -G DEV rx-jumbo 64",
        "ethtool -G DEV rx 256 tx 256",
    ],
    "odd_rings": [
        "ethtool -G DEV rx 100 tx 100",
        "ethtool -g DEV",
        "ethtool -G DEV rx 8",
        "ethtool -G DEV rx 256 tx 256",
    ],
    "channels": ["ethtool -l DEV"],
    "coalescing": [
        "ethtool -c DEV",
        *(
            command
            for usecs in (0, 1, 2, 4, 9, 10, 10001, 10000, 3)
            for command in (f"ethtool -C DEV rx-usecs {usecs}", "ethtool -c DEV")
        ),
        "ethtool -C DEV tx-usecs 10",
    ],
    "pause": [
        settle,
        "ethtool -a DEV",
        "ethtool -A DEV autoneg off rx on tx off",
        "ethtool -a DEV",
        "ethtool -A DEV rx off tx on",
        "ethtool -a DEV",
        "ethtool -A DEV autoneg on rx on tx on",
        settle,
        "ethtool -a DEV",
    ],
    "speed": [
        "ethtool -s DEV autoneg on advertise 0x00c",
        settle,
        "ethtool DEV",
        phy_registers,
        "ethtool -s DEV autoneg off speed 1000 duplex half",
        "ethtool -s DEV autoneg off speed 2500 duplex full",
        "ethtool -s DEV autoneg off speed 100 duplex full",
        phy_registers,
        "ethtool -s DEV mdix on",
        "ethtool -s DEV autoneg on advertise 0x02f",
        "ethtool -s DEV mdix auto",
        "ethtool -r DEV",
        settle,
        "ethtool DEV",
    ],
    "wake_and_messages": [
        "ethtool -s DEV wol umbg msglvl 0x21",
        "ethtool DEV",
        "ethtool -s DEV wol p",
        "ethtool -s DEV wol d msglvl 7",
    ],
    "eeprom": [
        "ethtool -e DEV",
        "ethtool -e DEV offset 3 length 5",
        "ethtool -E DEV magic 1 offset 40 value 1",
        flip_eeprom_byte,
    ],
    "identify": ["ethtool -p DEV 1"],
    "self_test": [settle, "ethtool -t DEV online"],
    "mtu": [
        *(f"ip link set DEV mtu {mtu}" for mtu in (45, MAX_MTU + 1, MAX_MTU)),
        LINK,
        "ip link set DEV mtu 1500",
    ],
    "address": [
        "ip link set DEV address 01:00:5e:90:10:00",
        "ip link set DEV address 00:00:00:00:00:00",
        "ip link set DEV address 00:00:5e:00:53:77 promisc on allmulticast on",
        LINK,
        "ip link set DEV address 00:00:5e:00:53:00 promisc off allmulticast off",
    ],
    "down": [
        "ip link set DEV down",
        settle_phy,
        "ethtool DEV",
        "ethtool -r DEV",
        "ethtool -G DEV rx 512",
        "ethtool -g DEV",
        "ip link set DEV mtu 9000",
        LINK,
    ],
}
if IS_IGB:
    # rust_igb leaves these to the C driver.
    for group in "registers", "identify", "self_test":
        del GROUPS[group]
    GROUPS["wake_and_messages"] = ["ethtool -s DEV msglvl 0x21", "ethtool DEV"]
    GROUPS["wake_and_messages"] += ["ethtool -s DEV msglvl 7"]
    GROUPS["eeprom"] = GROUPS["eeprom"][:2]
    GROUPS["channels"] += [
        *(f"ethtool -L DEV combined {count}" for count in (9, 8)),
        "ethtool -L DEV other 0",
        "ethtool -X DEV weight 1 0 3 hkey " + ":".join(["5a"] * 40),
        "ethtool -x DEV",
        "ethtool -X DEV hfunc xor",
        "ethtool -X DEV default",
        "ethtool -L DEV combined 2",
        *(f"ethtool -n DEV rx-flow-hash {flow}" for flow in ("tcp4", "udp6", "sctp4")),
        *(f"ethtool -N DEV rx-flow-hash {how}" for how in ("tcp4 sd", "udp4 sdfn", "udp6 s")),
        "ethtool -n DEV rx-flow-hash udp4",
    ]
    # When it is unbound, C frees only the vectors in use, and leaks those of a larger count.
    GROUPS["down"] += ["ethtool -L DEV combined 8", "ethtool -l DEV"]

# What changes from run to run on either driver, and what says nothing.
NOISE = [
    r"^\d+: ",  # the interface index
    r"NO-CARRIER,|,LOWER_UP|state \w+",
    r"(?<=MDI-X:) o\w+",  # C says "on" until it has asked the PHY, two seconds after link-up
    r"^.*:\s+n/a$",
]
COUNTER_VALUE = r": \d+$"


class Intended(NamedTuple):
    """A difference, as patterns of the commands and of the lines: "-" is C's, and "+" ours."""

    commands: str
    lines: str
    reason: str
    models: str = ".*"

    def covers(self, command, line):
        return re.fullmatch(self.commands, command) and re.fullmatch(self.lines, line)


INTENDED = [
    Intended("ethtool -i DEV", f".driver: (rust_)?{C_DRIVER}", "It is another driver."),
    Intended(
        "ethtool DEV",
        r".(Supported|Advertised) pause frame use: .*",
        "C does not report the pause modes that it advertises.",
    ),
    Intended(
        "ethtool DEV",
        r"\+(Link partner advertised .*|100+baseT/Half 100+baseT/Full)",
        "C does not report what the partner advertised.",
    ),
    Intended(
        "ethtool -a DEV",
        r"-TX: off|\+TX: on|\+.X negotiated: off",
        "We show what was asked for and what was negotiated; C shows the latter as the former.",
        "e1000.*",
    ),
    Intended(
        "ethtool -k DEV|ethtool -K DEV sg off .*",
        r"-rx-checksumming: off|\+rx-checksumming: on|-rx-checksum: on",
        "Both start with the card checking checksums, but C shows the feature as off.",
        "e1000.*",
    ),
    Intended(
        "ethtool -S DEV --all-groups",
        r"\+(eth-mac|eth-ctrl|(.x-)?rmon)-\w+",
        "C has no standard statistics.",
    ),
    Intended(
        "ethtool -I -a DEV",
        r"\+(Statistics:|.x_pause_frames|.X negotiated: o\w+|TX: on)|-TX: off",
        "C has no pause statistics.",
    ),
    Intended(
        "ethtool -l DEV",
        r"-(.*not supported|status 1)|\+(.*:|Combined: 1|status 0)",
        "C has no channel operations.",
        "e1000.*",
    ),
    Intended(
        "ethtool -G DEV rx 8",
        r"-status 0|\+(netlink error: .*|status 81)",
        "We refuse a ring that is too small; C silently takes another size.",
    ),
    Intended(
        "ethtool -[cC] DEV.*",
        r"-(.*not supported|status 1)|\+.*",
        "The 82540 has the interrupt timer, but C offers it only from the 82545 on.",
        "e1000",
    ),
    Intended(
        "ethtool -C DEV rx-usecs (2|9|10001)",
        r"\+netlink error: rx-usecs must be .*",
        "We say what is wrong.",
        "e1000-82545em",
    ),
    Intended(
        "phy_address|ethtool DEV",
        r"-(PHYAD: )?0|\+(PHYAD: )?1",
        "The PHY is at address 1. C uses it, but reports 0.",
        "e1000.*",
    ),
    Intended(
        "bad_phy_registers",
        r"-\(1, \d+\)|-Bad address|-Input/output error|\+Invalid argument",
        "There are 32 registers. Asked for another, C reads a wrong one or gives another error.",
    ),
    Intended(
        "ethtool -E DEV magic 1 .*",
        r".Cannot set EEPROM data: (Bad address|Invalid argument)",
        "A wrong magic number is a bad argument, not a bad address.",
        "e1000.*",
    ),
]

INTENDED += [
    Intended(*entry, "igb")
    for entry in (
        ("ethtool DEV", "-(Supports )?Wake-on: .*", "Wake-on-LAN is left to C."),
        ("ethtool -T DEV", r"-.*|\+.*: none", "So is PTP."),
        (
            "ethtool -i DEV",
            ".(firmware-version|supports-(test|register-dump|priv-flags)):.*",
            "So are the diagnostics.",
        ),
        (
            "ethtool -[kK] DEV.*",
            r".(rx-all|tx-checksum-sctp|tx-gso-partial|tx-(gre|ipxip|udp).*-segmentation): .*",
            "So are these features.",
        ),
        ("ethtool -k DEV", ".tx-vlan-offload: on.*", "It follows rxvlan in both. We say so."),
        ("ethtool -S DEV", r".\w+", "We have the e1000's counters, and netlink has each queue's."),
        ("ethtool -a DEV", r"\+.X negotiated: on", "C does not show what was negotiated."),
        ("ethtool -g DEV", r"-TX: 64|\+TX: 48", "C silently enlarges a ring below 64."),
        ("ethtool DEV", r"-MDI-X: \(auto\)|\+MDI-X: Unknown", "With no link, it is not known."),
        (
            "ethtool -c DEV|ethtool -C DEV tx-usecs 10",
            r"-tx-usecs: 3|.status .|\+netlink error: .*",
            "A queue has one vector for both ways. With few queues, C has one for each.",
        ),
        (
            "ethtool -c DEV|ethtool -C DEV rx-usecs (2|4|9|1000.)",
            r".rx-usecs: \d+|.status .|.netlink error: .*",
            "We take 4, and say what is wrong. C takes 10000, which the register cannot hold.",
        ),
    )
]


def output(rig, step):
    if callable(step):
        text = str(step(rig))
    else:
        done = rig.dut.run(step, fail=False)
        text = f"{done.stdout}{done.stderr}status {done.ret}"
    counters = step in GROUPS["statistics"] + GROUPS["standard_statistics"]
    noise = "|".join([*NOISE, COUNTER_VALUE] if counters else NOISE)
    lines = (" ".join(re.sub(noise, "", line).split()) for line in text.splitlines())
    return [line for line in lines if line]


@functools.cache
def differences(rig):
    """Return {group: [(command, line)]}."""
    outputs = []
    for driver in (C_DRIVER, DRIVER):
        # QEMU ignores a driver's reset, and the second must not inherit from the first.
        rig.dut.unbind()
        write(rig.dut.pci / "reset", 1)
        rig.reset(driver)
        outputs.append({name: [output(rig, s) for s in steps] for name, steps in GROUPS.items()})
    return {
        name: [
            (getattr(step, "__name__", step), line)
            for step, theirs, ours in zip(steps, *(o[name] for o in outputs), strict=True)
            for line in list(difflib.unified_diff(theirs, ours, n=0))[2:]
            if line[0] in "+-"
        ]
        for name, steps in GROUPS.items()
    }


def intended(rig):
    only_rust("is the reference")
    return [entry for entry in INTENDED if re.fullmatch(entry.models, rig.dut.model)]


@ksft_variants(GROUPS)
def same(rig, group):
    entries = intended(rig)
    surprises = [d for d in differences(rig)[group] if not any(e.covers(*d) for e in entries)]
    for command, line in surprises:
        ksft_pr(f"{command}: {line}")
    ksft_eq(len(surprises), 0, "lines differ")


def every_listed_difference_exists(rig):
    for entry in intended(rig):
        found = any(entry.covers(*d) for group in differences(rig).values() for d in group)
        ksft_true(found, entry.reason)


# It writes to the EEPROM, and the list is true of QEMU's models.
main([same, every_listed_difference_exists], real=False)
