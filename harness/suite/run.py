# SPDX-License-Identifier: GPL-2.0
"""Run the tests: the linters, the harness's own, KUnit, and the selftests in guests.

With --stress, run what takes too long for that instead.

Runs in the Debian root, on a kernel that is already built.
"""

import argparse
import random
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from guest import DMA_MODES, NICS
from lint.linters import LINTERS

from . import ktap, misuse, stock, stress
from .flavours import traits_of
from .jobs import Suite
from .plan import Machine, Selection, plan_guests, wants_steady_clock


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


def stress_jobs(
    suite: Suite, selection: Selection, runs: list[stress.Run]
) -> list[Callable[[], None]]:
    """List the work of "make stress", less Bochs."""
    jobs: list[Callable[[], None]] = [partial(Suite.guest, *run) for run in runs]
    return [*jobs, suite.planted_bugs] if selection.match("detectors") else jobs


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

    runs = stress.plan(suite, selection, args.stock) if args.stress else []
    jobs = stress_jobs(suite, selection, runs) if args.stress else test_jobs(suite, selection)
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
