#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# slow guests: upstream.e1000 upstream.igb
# clock: instructions
"""The kernel's own driver selftests, unchanged, judged case by case. A skip is not a pass.

upstream-e1000.txt and upstream-igb.txt list the cases that must pass: those that pass on the C
driver, and those marked +, which it fails only for want of a feature. With the C driver under
test the programs run whole, to check the list. So a program may be listed with no case.

A case marked "slow" runs only with STRESS=1. Only one marked "timed" is tried again when it fails,
and the comment above it names the limit of time that a busy host can make it miss.
"""

import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

from ksft import (
    KSFT_DIR,
    KsftFailEx,
    KsftNamedVariant,
    KsftSkipEx,
    cmd,
    ksft_eq,
    ksft_pr,
    ksft_variants,
)
from rig import C_DRIVER, DRIVER, IS_IGB, STRESS, main, write

# For a case that is marked as timed. Any other has one.
ATTEMPTS = 3


def read_list():
    """Return {program: {case: whether the C driver passes it}}, and the timed (program, case)."""
    programs, timed = {}, set()
    for line in Path(__file__).with_name(f"upstream-{C_DRIVER}.txt").read_text().splitlines():
        if line.startswith("["):
            program = line.strip("[]")
            programs[program] = {}
        elif line and not line.startswith("#"):
            case, *marks = line.removeprefix("+").split()
            if "slow" not in marks or STRESS:
                programs[program][case] = not line.startswith("+")
            if "timed" in marks:
                timed.add((program, case))
    return programs, timed


PROGRAMS, TIMED = read_list()
# gro.py does not load it, and fails slowly without it.
HAVE_PPPOE = cmd("modprobe pppoe", fail=False).ret == 0
# A directory for the front of PATH, with an ip that waits for the link.
SETTLING = tempfile.TemporaryDirectory()
Path(SETTLING.name, "ip").symlink_to(Path(__file__).resolve().with_name("settle.sh"))


def can_run(case):
    return HAVE_PPPOE or "pppoe" not in case


def use_first_cpu(rig):
    for line in Path("/proc/interrupts").read_text().splitlines():
        if rig.dut.name in line:
            write(f"/proc/irq/{int(line.partition(':')[0])}/smp_affinity", 1)


def run(rig, program, cases=()):
    """Run those cases, or all. Return {case: (passed, what it printed)} and the last words."""
    env = os.environ | {
        "NETIF": rig.dut.name,
        "REMOTE_TYPE": "netns",
        "REMOTE_ARGS": rig.peer.netns,
        "LOCAL_V4": rig.dut.v4,
        "REMOTE_V4": rig.peer.v4,
        "LOCAL_V6": rig.dut.v6,
        "REMOTE_V6": rig.peer.v6,
    }
    # Undo what the last program may have left.
    rig.peer.run("ip link set DEV mtu 1500")
    rig.reset()
    if program == "hw/csum.py":
        rig.dut.run("ethtool -K DEV rx on")
        rig.ping()
    if program == "hw/irq.py":
        # From the mask 3 it would go to 5, which takes a third CPU.
        use_first_cpu(rig)
    if program == "hw/toeplitz.py":
        # It expects the ports in every hash, and one CPU for each interrupt.
        for flow in "udp4", "udp6":
            rig.dut.run(f"ethtool -N DEV rx-flow-hash {flow} sdfn")
        if DRIVER == C_DRIVER:
            use_first_cpu(rig)

    command = [KSFT_DIR / "drivers/net" / program, *(f"-t{case}" for case in cases)]
    results, said = {}, []
    if program == "xdp.py":
        env["PATH"] = f"{SETTLING.name}:{env['PATH']}"
    with subprocess.Popen(
        command, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        for line in process.stdout:
            said.append(line)
            if match := re.match(r"(not )?ok \d+ \w+\.(\S+)( # .*)?", line):
                ksft_pr(line.strip())
                results[match[2]] = not match[1] and not match[3], "".join(said[-40:])
                said = []
    return results, "".join(said[-40:])


@functools.cache
def results_of(rig, program):
    """Run all of a program's listed cases, once."""
    cases = list(filter(can_run, PROGRAMS[program]))
    results, last_words = run(rig, program, cases)
    return {case: results.get(case, (False, last_words)) for case in cases}


def retry_if_timed(rig, program, case, passed, said):
    """Return the case's last result. The runner shows a line with RETRY even after a pass."""
    for attempt in range(2, ATTEMPTS + 1):
        if passed or (program, case) not in TIMED:
            break
        ksft_pr(said)
        ksft_pr(f"RETRY {program} {case}: attempt {attempt} of {ATTEMPTS}")
        results, last_words = run(rig, program, [case])
        passed, said = results.get(case, (False, last_words))
    return passed, said


@ksft_variants(
    KsftNamedVariant(f"{program.removesuffix('.py')}.{case}", program, case)
    for program, cases in PROGRAMS.items()
    for case in cases
)
def passes(rig, program, case):
    if not can_run(case):
        raise KsftSkipEx("needs CONFIG_PPPOE")
    passed, said = retry_if_timed(rig, program, case, *results_of(rig, program)[case])
    if not passed:
        ksft_pr(said)
        raise KsftFailEx("it did not pass")


@ksft_variants(PROGRAMS)
def list_is_true(rig, program):
    listed = {case for case, on_c in PROGRAMS[program].items() if on_c}
    results, last_words = run(rig, program)
    for case in listed:
        results[case] = retry_if_timed(rig, program, case, *results.get(case, (False, last_words)))
    passed = {case for case, (ok, _) in results.items() if ok}
    ksft_eq(sorted(listed - passed), [], "listed, but did not pass")
    ksft_eq(sorted(passed - listed), [], "passed, but not listed")


def netdevice_sh(rig):
    """It toggles every feature and reads the registers, and always exits with 0."""
    rig.reset()
    lines = rig.dut.run(str(KSFT_DIR / "net/netdevice.sh")).stdout.splitlines()
    # The C igb offers to change this feature, and then has it follow another.
    known = [f"FAIL: {rig.dut.name}: Failed to turn off feature: tx-vlan-offload"]
    ksft_eq([line for line in lines if line.startswith("FAIL")], known * (DRIVER == "igb"))
    for what in ("ethtool list features", "ethtool stats", *["ethtool dump"] * (not IS_IGB)):
        ksft_eq(lines.count(f"PASS: {rig.dut.name}: {what}"), 1, what)


main([list_is_true if DRIVER == C_DRIVER else passes, netdevice_sh])
