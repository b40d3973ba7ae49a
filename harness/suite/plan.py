# SPDX-License-Identifier: GPL-2.0
"""Chooses the selftest programs to run, and the guest of each."""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from guest import DMA_MODES, NICS, memory_size
from overlay import CHECKOUT

SELFTESTS = CHECKOUT / "tools/testing/selftests"
# Folders that use another's guest. The tests of our fixes to the kernel are in net/, and name none.
SHARED_GUESTS = {"net": "rust_udptun"}


@dataclass
class Selection:
    """The names on the command line: a test, a group or a pattern, with an optional :CASE."""

    patterns: list[str]
    used: set[str] = field(default_factory=set)

    def match(self, name: str) -> list[str]:
        """Return a pattern of cases for each name that selects this test; "" means all."""
        cases = []
        for pattern in self.patterns or ["*"]:
            test, _, case = pattern.partition(":")
            if fnmatchcase(name, test) or fnmatchcase(name, f"{test}/*"):
                self.used.add(pattern)
                cases.append(case)
        return cases

    def arguments(self, name: str, usual: Iterable[str] = ()) -> list[str] | None:
        """Return a selected program's arguments: for the cases named, or else the usual ones."""
        if not (cases := self.match(name)):
            return None
        return [word for case in (cases if all(cases) else usual) for word in ("-t", case)]


def folders(pattern: str) -> list[Path]:
    """List our folders of selftests whose names match, wherever they are."""
    ours = [*SELFTESTS.rglob("rust_*/"), *SELFTESTS.glob("net/")]
    return sorted((one for one in ours if fnmatchcase(one.name, pattern)), key=lambda one: one.name)


def path_of(program: str) -> Path:
    """Find the file of a program that is named FOLDER/PROGRAM."""
    folder, _, name = program.partition("/")
    return folders(folder)[0] / name


def programs(directory: Path) -> list[str]:
    """Ask a selftest directory's Makefile for its TEST_PROGS, or list ours in the kernel's."""
    if not (directory / "Makefile").exists():
        return sorted(path.name for path in directory.glob("*.py"))
    text = re.sub(r"(?m)^include .*", "", (directory / "Makefile").read_text())
    return subprocess.check_output(
        ["make", "-s", "-f", "-", "test-progs"],
        input=f"{text}\ntest-progs:\n\t@echo $(TEST_PROGS)\n",
        cwd=directory,
        text=True,
    ).split()


def chosen(selection: Selection, prefix: str = "") -> Iterator[tuple[str, list[str]]]:
    """Yield the name and the arguments of each program that is selected as prefix + name."""
    for directory in folders("*"):
        for program in programs(directory):
            name = f"{directory.name}/{program}"
            if (args := selection.arguments(prefix + name)) is not None:
                yield name, args


def marks(program: str, key: str) -> list[str]:
    """List the values of a program's lines "# KEY: VALUE", which say how it wants to be run."""
    text = path_of(program).read_text()
    return re.findall(rf"(?m)^# {key}:[ \t]*(\S.*?)\s*$", text)


@dataclass(frozen=True)
class Machine:
    """A guest as a program asks for it. An empty setting is left to the run."""

    name: str
    memory: str = ""
    dma: str = ""
    append: str = ""

    @property
    def nic(self) -> str:
        """The model of the cards, if the name is one or ends in a dot and one."""
        model = self.name.rpartition(".")[2]
        return model if model in NICS else ""

    def with_nic(self, nic: str) -> "Machine":
        """Return the same guest with other cards."""
        stem = self.name.removesuffix(self.nic).rstrip(".")
        return replace(self, name=f"{stem}.{nic}" if stem else nic)

    @classmethod
    def asked_by(cls, program: str, name: str) -> "Machine":
        """Read a program's lines "# memory:", "# dma:" and "# append:"."""
        memory, dma, append = (" ".join(marks(program, key)) for key in ("memory", "dma", "append"))
        if dma and dma.lower() not in DMA_MODES:
            sys.exit(f"{program}: '# dma:' must be one of {', '.join(DMA_MODES)}, not '{dma}'")
        try:
            return cls(name, memory and memory_size(memory), dma.lower(), append)
        except argparse.ArgumentTypeError as error:
            sys.exit(f"{program}: '# memory:' {error}")


def wants_steady_clock(names: Iterable[str]) -> bool:
    """Tell whether any of the programs needs a guest whose clock counts instructions."""
    return any("instructions" in marks(name, "clock") for name in names)


def guests_of(program: str, quick: bool = False) -> list[Machine]:
    """List the guests that a program runs in.

    Booting is slow, so a directory's programs share one guest, except that a program with a line
    "# guests: NAME..." runs once in each guest named. A line "# slow guests: NAME..." is the same,
    but a quick plan leaves those guests out.
    """
    usual, slow = (" ".join(marks(program, key)).split() for key in ("guests", "slow guests"))
    if not usual and not slow:
        folder = program.partition("/")[0]
        usual = [SHARED_GUESTS.get(folder, folder)]
    return [Machine.asked_by(program, guest) for guest in (usual if quick else usual + slow)]


def plan_guests(
    selection: Selection, quick: bool = False, nic: str = ""
) -> dict[Machine, dict[str, list[str]]]:
    """Share the chosen programs, each with its arguments, among guests.

    With `nic`, a program runs only in the first of its guests, which then has that model.
    Programs share a guest only if they ask for the same memory, DMA mode and kernel arguments.
    """
    guests: dict[Machine, dict[str, list[str]]] = {}
    for name, args in chosen(selection):
        machines = guests_of(name, quick)
        for machine in [one.with_nic(nic) for one in machines[:1]] if nic else machines:
            guests.setdefault(machine, {})[name] = args
    return guests
