# SPDX-License-Identifier: GPL-2.0
"""Measure in a guest for each clock and one for the forwarder, and write the report.

Runs in the Debian root.
"""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from guest import BUILD, DMA_MODES, KERNEL, NICS, Guest, boot, kvm_works

from . import Sample, Values, cases, profiles, report, sizes

OUT = BUILD / "bench"
HERE = Path(__file__).parent
ACCESS = re.compile(rb"memory_region_ops_(read|write) .*? addr (0x\w+)")
BLOCK = re.compile(rb"(?m)^block (\w+) (\d+)$")

# An idle guest's clock jumps to the next timer, so that the host's speed never shows in it. The
# filter does nothing but keep a timer of 1 ms going, lest minutes pass in a wait for the host.
VIRTUAL_TIME = """-icount sleep=off -netdev hubport,id=pace,hubid=1
    -object filter-buffer,id=pace,netdev=pace,interval=1000"""
# Shortens udelay(), in which probing a card spends most of its time. No packet's path has one.
SHORT_DELAYS = "lpj=4000"
# Debian's kernel samples its memory every few seconds, which would fall into some of the counts.
NO_DAMON = "damon_stat.enabled=N"


def count_accesses(trace: Sample) -> Values:
    """Count the accesses to a card's registers in QEMU's logs, for each unit of work."""
    registers = range(*trace["registers"])
    reads = accesses = 0
    for name, sign in trace["files"].items():
        for kind, address in ACCESS.findall(Path(name).read_bytes()):
            if int(address, 16) in registers:
                accesses += sign
                reads += sign * (kind == b"read")
    return {"reads": reads / trace["units"], "accesses": accesses / trace["units"]}


def count_blocks(trace: Sample) -> dict[int, float]:
    """Count the instructions of the block at each address in QEMU's logs, for each unit of work."""
    blocks: dict[int, float] = defaultdict(float)
    for name, sign in trace["files"].items():
        for address, count in BLOCK.findall(Path(name).read_bytes()):
            blocks[int(address, 16)] += sign * int(count) / trace["units"]
    return blocks


@dataclass
class Collector:
    """Keeps the samples in a guest's output, and shows the rest."""

    path: Path
    start: float
    partial_line: str = ""
    # Profiles wait for the symbols, which come last.
    waiting: list[tuple[Sample, dict[int, float]]] = field(default_factory=list)

    def write(self, sample: Sample) -> None:
        """Append to the file."""
        with self.path.open("a") as file:
            print(json.dumps(sample), file=file)

    def add_profiles(self, symbols: profiles.Symbols) -> None:
        """Keep each profile by function, and the driver's own part as one more value."""
        for sample, blocks in self.waiting:
            profile = symbols.functions(blocks)
            own = sum(n for name, n in profile.items() if profiles.is_own(sample["subject"], name))
            self.write(sample | {"values": {"own": own}, "profile": profile})

    def add(self, sample: Sample) -> None:
        """Keep one sample."""
        if "kallsyms" in sample:
            self.add_profiles(profiles.Symbols(sample["kallsyms"]))
            return
        if trace := sample.pop("trace", None):
            if trace["registers"]:
                sample["values"] |= count_accesses(trace)
            if blocks := count_blocks(trace):
                self.waiting.append((sample, blocks))
            for name in trace["files"]:
                Path(name).unlink()
        self.write(sample)
        if "case" in sample:
            values = (f"{k}={report.number(v)}" for k, v in sample.get("values", {}).items())
            minutes, seconds = divmod(int(time.monotonic() - self.start), 60)
            print(
                f"{minutes:2}:{seconds:02}",
                sample["case"],
                sample["subject"],
                *values,
                file=sys.stderr,
            )

    def feed(self, text: str) -> None:
        """Take the next piece of output."""
        *lines, self.partial_line = (self.partial_line + text).split("\n")
        for line in lines:
            if line.startswith('{"'):
                self.add(json.loads(line))
            else:
                print(line, file=sys.stderr)


def install(flavour: str) -> None:
    """Add this package, its programs and the C twin of PRESENT-80 to what the guest gets."""
    target = shutil.copytree(HERE, BUILD / "userland/opt/bench", dirs_exist_ok=True)
    compiler = "clang -O2 -g --target=bpf -idirafter /usr/include/x86_64-linux-gnu -c -o".split()
    subprocess.run([*compiler, target / "xdp.bpf.o", HERE / "xdp.bpf.c"], check=True)
    subprocess.run(["clang", "-O2", "-o", target / "blocks", HERE / "blocks.c"], check=True)
    subprocess.run(["clang", "-O2", "-o", target / "xsk", HERE / "xsk.c", "-lbpf"], check=True)
    plug_in = ["-shared", "-fPIC", "-o", f"{OUT}/profile.so", f"{HERE}/profile.c"]
    subprocess.run(["clang", "-O2", *plug_in], check=True)
    shutil.copy(sizes.twin(BUILD / flavour), target)


def second_cable(nic: str) -> list[str]:
    """Return QEMU's arguments for two more cards, cabled to each other."""
    words = "".join(
        f"""-netdev hubport,id=cable{n},hubid=2
        -device {nic},addr={0x14 + n:#x},netdev=cable{n},romfile=,mac=00:00:5e:00:53:0{n}
        """
        for n in (2, 3)
    )
    return words.split()


def describe(guest: Guest) -> Sample:
    """Say what the figures were taken on."""
    config = (BUILD / guest.flavour / ".config").read_text()
    qemu = subprocess.check_output(["qemu-system-x86_64", "--version"], text=True)
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    setup = {
        "flavour": guest.flavour,
        "CONFIG_RUST_INLINE_HELPERS": "CONFIG_RUST_INLINE_HELPERS=y" in config,
        "nic": guest.nic,
        "cpus": guest.cpus,
        "dma": guest.dma,
        "kvm": kvm_works(BUILD / guest.flavour / KERNEL),
        "qemu": qemu.splitlines()[0],
        "host": cpu and cpu[1],
    }
    return {"setup": setup}


def main() -> int:
    """Run the command line."""
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--flavour", default="perf")
    # The only model on which the C driver lets its moderation be set.
    parser.add_argument("--nic", default="e1000-82545em", choices=NICS)
    parser.add_argument("--cpus", default=2, type=int, choices=range(1, 9))
    parser.add_argument("--dma", default="direct", choices=DMA_MODES)
    parser.add_argument("--quick", default=0, type=int, choices=(0, 1))
    parser.add_argument("--rounds", type=int, choices=range(1, 101), metavar="1..100")
    parser.add_argument("--profile", default=0, type=int, choices=(0, 1))
    parser.add_argument("--append", default="", help="more kernel arguments")
    parser.add_argument("--extra-config", default="", help="what the kernel was built with")
    parser.add_argument("cases", nargs="*", help="default: all")
    args = parser.parse_args()
    try:
        chosen = cases.select(args.cases)
    except ValueError as error:
        parser.exit(2, f"error: {error}\n")
    if args.quick and not args.cases:
        chosen = [case for case in chosen if case not in cases.select(cases.EXTRAS)]

    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    install(args.flavour)
    collector = Collector(OUT / "samples.jsonl", time.monotonic())
    collector.add(describe(Guest(args.flavour, args.nic, args.cpus, dma=args.dma)))
    collector.add({"setup": {"extra_config": args.extra_config, "append": args.append}})
    for case in chosen:
        for sample in sizes.samples(BUILD / args.flavour, case) if case in sizes.MODULES else []:
            collector.add(sample)

    status = 0
    for kind in "virtual", "forwarder", "real":
        if not (names := [case for case in chosen if cases.guest_for(case) == kind]):
            continue
        guest = Guest(args.flavour, args.nic, args.cpus, icount=kind != "real", patience=600)
        guest.dma = args.dma
        guest.kernel_args = [SHORT_DELAYS, NO_DAMON, args.append]
        guest.console_log = OUT / f"{kind}.console"
        program = (
            "env -C /opt python3 -m bench.forwarder"
            if kind == "forwarder"
            else "/opt/bench/guest.sh"
        )
        command = ["exec", *program.split(), *names]
        rounds, scale = (3, 0.25) if args.quick else (6, 1)
        command += [f"--rounds={args.rounds or rounds}", f"--scale={scale}"]
        if guest.icount:
            guest.qemu_args = VIRTUAL_TIME.split()
            command += ["--qmp=/dev/qmp"]
        if kind == "virtual":
            command += [f"--logs={OUT}"]
        if kind == "virtual" and args.profile:
            guest.qemu_args += ["-plugin", f"{OUT}/profile.so", "-d", "plugin"]
            command += ["--profile"]
        if kind == "forwarder":
            guest.qemu_args += second_cable(args.nic)
        job = OUT / "job"
        job.write_text(f"#!/bin/sh\n{shlex.join(command)}\n")
        outcome = boot(guest, job, collector.feed)
        job.unlink()
        if outcome.status:
            status = 1
            print(f"error: the {kind} guest failed. {outcome.problem}", file=sys.stderr)
    print(report.write(collector.path), end="")
    return status


if __name__ == "__main__":
    sys.exit(main())
