# SPDX-License-Identifier: GPL-2.0
"""Chooses the guests of "make stress"."""

import re
from collections.abc import Iterator
from dataclasses import replace

from guest import NICS

from .jobs import Suite
from .plan import Machine, Selection, chosen, guests_of, marks, path_of, plan_guests

# A guest, with its settings and the arguments of each of its programs.
Run = tuple[Suite, Machine, dict[str, list[str]]]


def has_long_form(program: str) -> bool:
    """Tell whether a program reads STRESS."""
    return bool(re.search(r"\bSTRESS\b", path_of(program).read_text()))


def on_each_card(program: str, name: str, nic: str) -> list[Machine]:
    """List a guest of this name for each model of card that a program runs on."""
    machine = Machine.asked_by(program, name)
    if not program.startswith("rust_e1000/"):
        return [machine]
    models = [nic] if nic else [one.nic or NICS[0] for one in guests_of(program)]
    return [machine.with_nic(model) for model in dict.fromkeys(models)]


def long_forms(suite: Suite, selection: Selection, has_stock: bool) -> Iterator[Run]:
    """Give each long form a guest of its own for each card, as its lines "# stress:" ask."""
    for program, args in chosen(selection):
        if not has_long_form(program):
            continue
        wishes = marks(program, "stress")
        long = replace(suite, long=True, every_leak="every leak" in wishes)
        ways = [long]
        if "counted" in wishes:
            flavour = "stock" if has_stock else "perf"
            ways = [replace(long, flavour=flavour, dma="direct", counted=True)]
        elif "a tenth" in wishes and has_stock and suite.flavour != "stock":
            ways = [replace(long, divisor=10), replace(long, flavour="stock")]
        name = program.rpartition(".")[0].replace("/", ".")
        for machine in on_each_card(program, name, suite.nic):
            yield from ((way, machine, {program: args}) for way in ways)


def slow_guests(suite: Suite, selection: Selection) -> list[Run]:
    """List what "make test" leaves out and no long form covers, with the fullest guest first."""
    tested = plan_guests(selection, quick=True, nic=suite.nic)
    runs = []
    for machine, commands in plan_guests(selection, nic=suite.nic).items():
        left = {
            program: args
            for program, args in commands.items()
            if program not in tested.get(machine, {}) and not has_long_form(program)
        }
        if left:
            runs.append((suite, machine, left))
    return sorted(runs, key=lambda run: -len(run[2]))


def dma_modes(suite: Suite, selection: Selection) -> Iterator[Run]:
    """Run each program with the line "# stress: dma" in each DMA mode, whose name selects it."""
    for mode in "iommu", "swiotlb":
        guests: dict[Machine, dict[str, list[str]]] = {}
        for program, args in chosen(selection, f"{mode}/"):
            if "dma" in marks(program, "stress"):
                for machine in on_each_card(program, "dma", suite.nic):
                    guests.setdefault(machine, {})[program] = args
        yield from ((replace(suite, dma=mode), one, guests[one]) for one in guests)


def plan(suite: Suite, selection: Selection, has_stock: bool) -> list[Run]:
    """List the guests, roughly from the slowest.

    What needs no detector goes to Debian's kernel, if there is one, as it is several times faster.
    """
    return [
        *long_forms(suite, selection, has_stock),
        *slow_guests(suite, selection),
        *dma_modes(replace(suite, flavour="stock") if has_stock else suite, selection),
    ]
