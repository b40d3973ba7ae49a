# SPDX-License-Identifier: GPL-2.0
"""Run the tests: the linters, the harness's own, KUnit, and the selftests in guests.

With --stress, run what takes too long for that instead.

Runs in the Debian root, on a kernel that is already built.
"""

import argparse
import random
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from guest import ARM64, BUILD, DMA_MODES, NICS, NO_SHEAVES, Guest, boot
from lint.linters import LINTERS

from . import detectors, ktap, kunit, misuse, stock
from .flavours import traits_of
from .ktap import Result
from .plan import (
    SELFTESTS,
    Machine,
    Selection,
    chosen,
    marks,
    path_of,
    plan_guests,
    wants_steady_clock,
)
from .results import LEAK_SCAN, Tally, Transcript, implicit_drops

# A guest that prints nothing for this many seconds has hung.
PATIENCE = 1200


@dataclass
class Suite:
    """One run of the tests."""

    flavour: str
    driver: str | None
    dma: str = "direct"
    seed: int = 1
    nic: str = ""  # The one model to test, in place of those that the programs name.
    long: bool = False  # Programs do their full count, not a sample.
    counted: bool = False  # The guest counts instructions, and has no detectors.
    every_leak: bool = False  # kmemleak sees even one recent object, at a cost in time.
    tally: Tally = field(default_factory=Tally)

    def linter(self, name: str) -> None:
        """Run one linter."""
        if name == "clippy" and self.flavour != "debug":
            self.tally.add(Result("lint/clippy", "skip", "needs the debug flavour"))
        else:
            self.tally.add(ktap.check(f"lint/{name}", LINTERS[name]()))

    def harness(self) -> None:
        """Run the tests of the harness itself."""
        command = [sys.executable, "-m", "tests.judging"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        program = ktap.Program("harness")
        results = [program.feed(line) for line in (done.stdout + done.stderr).splitlines()]
        self.tally.add_many("harness", [*filter(None, results), *program.finish(done.returncode)])

    def planted_bugs(self) -> None:
        """Check that the debug kernel's detectors fire."""
        if self.flavour != "debug":
            self.tally.add(Result("detectors", "skip", "needs the debug flavour"))
            return
        self.tally.say("booting the guest detectors")
        for result in detectors.run(PATIENCE):
            self.tally.add(result)

    def own_driver(self) -> None:
        """Check the layer's module with a driver from outside."""
        self.tally.add(ktap.check("stock/layer", stock.own_driver(PATIENCE)))

    def bochs(self) -> None:
        """Check rust_e1000 on a second model of its card."""
        self.tally.say("booting Bochs")
        self.tally.add(ktap.check("bochs", stock.bochs()))

    def guest(self, machine: Machine, commands: dict[str, list[str]]) -> None:
        """Boot a guest, run selftests in it, and scan it for leaks."""
        name, dma, traits = machine.name, machine.dma or self.dma, traits_of(self.flavour)
        if machine.dma == "iommu" and (self.flavour != "debug" or ARM64):
            for program in commands:
                self.tally.add(Result(program, "skip", "needs the debug flavour on x86_64"))
            return
        guest = Guest(self.flavour, machine.nic or NICS[0], patience=PATIENCE)
        # A slow host is no failure. A guest that hangs runs out of patience.
        guest.timeout = float("inf")
        guest.dma, guest.icount = dma, self.counted
        guest.steady = wants_steady_clock(commands)
        guest.kernel_args += [machine.append, *traits.kernel_args]
        if machine.memory:
            guest.memory = machine.memory
        elif not self.long:
            # The detectors take time for each page, at boot and in every scan.
            guest.memory = "1G"
        notes = [machine.memory, "" if dma == "direct" else dma, *machine.append.split()]
        mode = ".".join(filter(None, [*notes, traits.note])).replace("/", "_")
        lines = ["#!/bin/bash", ". /opt/harness/selftests", f"export SEED={self.seed}"]
        if self.long:
            lines.append("export STRESS=1")
        if self.every_leak:
            guest.kernel_args.append(NO_SHEAVES)
        if self.driver:
            lines.append(f"export DRIVER={shlex.quote(self.driver)}")
        if name == "kunit":
            guest.kernel_args.append("kunit.enable=1")
            lines.append("load_our_modules")
        for program, args in commands.items():
            path = str(path_of(program).relative_to(SELFTESTS))
            lines.append(f"run {shlex.join([program, path, *args])}")
        logs = BUILD / self.flavour / "test-logs"
        logs.mkdir(exist_ok=True)
        tag = f"{name}.{mode}" if mode else name
        guest.console_log = logs / f"{tag}.console"

        self.tally.say(f"booting the guest {tag}")
        transcript = Transcript(name, [*commands], self.tally.add, mode)
        if self.long:
            transcript.comment = self.tally.say
        if traits.leak_scan and not self.counted:
            transcript.waiting.append(LEAK_SCAN)
            lines.append(f"marked {LEAK_SCAN} scan_for_leaks")
        with tempfile.NamedTemporaryFile("w") as job, (logs / f"{tag}.out").open("w", 1) as log:

            def show(text: str) -> None:
                log.write(text)
                transcript.feed(text)

            job.write("\n".join([*lines, ""]))
            job.flush()
            outcome = boot(guest, Path(job.name), show)
        transcript.close()
        if name == "kunit":
            self.tally.add_many("kunit", kunit.results(outcome.console))
        if self.flavour == "debug":
            drops = implicit_drops(outcome.console)
            self.tally.add(ktap.check(f"each drop names its reason [{tag}]", drops))
        problem = outcome.problem or (f"exited with {outcome.status}" if outcome.status else "")
        self.tally.add(ktap.check(f"no warning, oops or hang [{tag}]", problem))


def plan_stress(
    suite: Suite, selection: Selection
) -> list[tuple[Suite, Machine, dict[str, list[str]]]]:
    """List the guests of "make stress", each with its settings and its programs.

    A program that names STRESS has a long form, which gets a guest of its own: on the perf kernel
    and counting instructions, if it has the line "# stress: counted", or with a sharper kmemleak
    for "# stress: every leak". The tunnel's slow guests follow. Then the cards' programs run in
    their usual form in each DMA mode, whose name selects them, unless they ask for one themselves.
    """
    plan = []
    for name, args in chosen(selection):
        if re.search(r"\bSTRESS\b", path_of(name).read_text()):
            long = replace(suite, long=True, every_leak="every leak" in marks(name, "stress"))
            if "counted" in marks(name, "stress"):
                long = replace(long, flavour="perf", dma="direct", counted=True)
            machine = Machine.asked_by(name, name.rpartition(".")[0].replace("/", "."))
            if suite.nic:
                machine = machine.with_nic(suite.nic)
            plan.append((long, machine, {name: args}))
    guests = plan_guests(selection, "rust_udptun")
    quick = plan_guests(selection, "rust_udptun", quick=True)
    plan += [(suite, one, guests[one]) for one in guests if one not in quick]
    for mode in "iommu", "swiotlb":
        guests = plan_guests(selection, "rust_e1000", f"{mode}/", nic=suite.nic)
        plan += [(replace(suite, dma=mode), one, guests[one]) for one in guests if not one.dma]
    return plan


def stock_jobs(suite: Suite, selection: Selection) -> list[Callable[[], None]]:
    """List the work of "make test" on Debian's kernel."""
    suite = replace(suite, flavour="stock")
    guests = stock.plan_guests(selection)
    jobs: list[Callable[[], None]] = [partial(suite.guest, one, guests[one]) for one in guests]
    return [*jobs, suite.own_driver] if selection.match("stock/layer") else jobs


def test_jobs(suite: Suite, selection: Selection) -> list[Callable[[], None]]:
    """List the work of "make test"."""
    jobs: list[Callable[[], None]] = [
        partial(suite.linter, name) for name in LINTERS if selection.match(f"lint/{name}")
    ]
    if selection.match("harness"):
        jobs.append(suite.harness)
    if selection.match("misuse"):
        jobs.append(lambda: suite.tally.add_many("misuse", misuse.run(suite.flavour)))
    traits, named = traits_of(suite.flavour), bool(selection.patterns)
    guests = {}
    if named or traits.every_program:
        guests = plan_guests(selection, quick=not named, nic=suite.nic)
    if traits.kunit and selection.match("kunit"):
        guests[Machine("kunit")] = {}

    def length(machine: Machine) -> tuple[bool, int]:
        return wants_steady_clock(guests[machine]), len(guests[machine])

    # The short guests come last, and fill the gaps at the end.
    order = sorted(guests, key=length, reverse=True)
    return jobs + [partial(suite.guest, machine, guests[machine]) for machine in order]


def stress_jobs(suite: Suite, selection: Selection) -> list[Callable[[], None]]:
    """List the work of "make stress"."""
    jobs: list[Callable[[], None]] = [
        partial(Suite.guest, *guest) for guest in plan_stress(suite, selection)
    ]
    if selection.match("detectors"):
        jobs.append(suite.planted_bugs)
    return jobs


def main() -> int:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flavour", default="debug")
    parser.add_argument("--jobs", default=1, type=int, help="guests to run at once")
    parser.add_argument("--driver", help="the driver for the cards' tests to test")
    parser.add_argument("--nic", default="", choices=NICS, help="default: as each program says")
    parser.add_argument("--dma", default="direct", choices=DMA_MODES)
    parser.add_argument("--seed", type=int, help="default: 1, or a new one with --stress")
    parser.add_argument("--stress", action="store_true")
    parser.add_argument("--other-flavours", action="store_true", help="list those that are needed")
    parser.add_argument("--stock", action="store_true", help="also test on Debian's kernel")
    parser.add_argument("names", nargs="*", help="default: all tests")
    args = parser.parse_args()
    if args.seed is None:
        args.seed = random.getrandbits(31) if args.stress else 1
    suite = Suite(args.flavour, args.driver, args.dma, args.seed, args.nic)
    selection = Selection(args.names)

    jobs = (stress_jobs if args.stress else test_jobs)(suite, selection)
    on_stock: list[Callable[[], None]] = []
    if args.stock and not args.stress:
        on_stock = stock_jobs(suite, selection)
    elif args.stock and selection.match("bochs"):
        on_stock = [suite.bochs]
    # They are quick, and fill the gaps at the end.
    jobs += on_stock
    if unknown := set(args.names) - selection.used:
        parser.error(f"no test is named {', '.join(sorted(unknown))}")
    if args.other_flavours:
        runs = plan_stress(suite, selection) if args.stress else []
        flavours = {run.flavour for run, _, _ in runs} | ({"stock"} if on_stock else set())
        print(*flavours - {suite.flavour})
        return 0

    with ThreadPoolExecutor(min(max(args.jobs, 1), 4)) as pool:
        for future in [pool.submit(job) for job in jobs]:
            if error := future.exception():
                suite.tally.add(ktap.check("harness", repr(error)))

    for result in suite.tally.results:
        if result.verdict == "fail":
            print(f"FAIL {result.name}")
    line, success = suite.tally.summary()
    if not success:
        print(f"The random tests ran with SEED={suite.seed}")
    print(line)
    return 0 if success else 1


if __name__ == "__main__":
    sys.exit(main())
