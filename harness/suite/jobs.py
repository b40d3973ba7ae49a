# SPDX-License-Identifier: GPL-2.0
"""The kinds of job in a run of the tests: a linter, a guest with its selftests, and others."""

import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from guest import ARM64, BUILD, NICS, NO_SHEAVES, Guest, boot
from lint.linters import LINTERS

from . import detectors, ktap, kunit, stock
from .flavours import traits_of
from .ktap import Result
from .plan import SELFTESTS, Machine, path_of, wants_steady_clock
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
    divisor: int = 1  # The full count is divided by this.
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
        if machine.dma == "iommu" and (self.flavour == "perf" or ARM64):
            for program in commands:
                self.tally.add(Result(program, "skip", "needs debug or stock, on x86_64"))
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
            lines.append(f"export STRESS=1 STRESS_DIVISOR={self.divisor}")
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
