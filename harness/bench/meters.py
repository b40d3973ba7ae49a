# SPDX-License-Identifier: GPL-2.0
"""Meters count what a load costs.

A load runs twice: in full, and as a blank that has only the costs to leave out, such as starting
the program or sending from the far end. The meter reports the difference.
"""

import ctypes
import json
import mmap
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import Failed, Sample

FULL, BLANK = 1, -1


class Meter:
    """Counts nothing, as in real time."""

    counts = False

    @contextmanager
    def window(self, sign: int) -> Iterator[None]:
        """Add what happens inside to the count, or subtract it."""
        yield

    def reading(self, units: int) -> Sample:
        """Return the count for each unit of work, as part of a sample."""
        return {}


class Monitor:
    """The QEMU that we run in."""

    def __init__(self, path: Path) -> None:
        self.port = path.open("r+b", buffering=0)
        self.lines = open(self.port.fileno(), "rb", closefd=False)
        self("qmp_capabilities", {})

    def __call__(self, command: str, arguments: dict[str, object]) -> Any:
        """Run one command of QMP."""
        self.port.write(json.dumps({"execute": command, "arguments": arguments}).encode())
        for line in self.lines:
            reply = json.loads(line)
            if "error" in reply:
                raise Failed(f"{command}: {reply['error']}")
            if "return" in reply:
                return reply["return"]
        raise Failed("QEMU's monitor has closed")


class Marks:
    """The two instructions at which profile.c starts and ends its count."""

    def __init__(self) -> None:
        self.code = mmap.mmap(-1, 16, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        self.code.write(b"\x0f\x1f\x80PRF0\xc3\x0f\x1f\x80PRF1\xc3")
        address = ctypes.addressof(ctypes.c_char.from_buffer(self.code))
        self.start, self.end = map(ctypes.CFUNCTYPE(None), (address, address + 8))


class Counter(Meter):
    """Asks QEMU for the instructions executed, and has it log a card's accesses and a profile.

    The logs are files of the host, which counts their lines when it sees the sample.
    """

    counts = True

    def __init__(
        self, qemu: Monitor, logs: Path, registers: range | None, marks: Marks | None = None
    ) -> None:
        self.qemu = qemu
        self.logs = logs
        self.registers = registers
        self.marks = marks
        self.instructions = 0
        self.files: dict[str, int] = {}

    def trace(self, enable: bool) -> None:
        """Switch the logging of accesses to devices."""
        self.qemu("trace-event-set-state", {"name": "memory_region_ops_*", "enable": enable})

    @contextmanager
    def window(self, sign: int) -> Iterator[None]:
        if self.registers or self.marks:
            log = str(self.logs / f"{time.time_ns()}.log")
            self.files[log] = sign
            self.qemu("human-monitor-command", {"command-line": f"logfile {log}"})
        if self.registers:
            self.trace(True)
        start = self.qemu("query-replay", {})["icount"]
        if self.marks:
            self.marks.start()
        yield
        if self.marks:
            self.marks.end()
        self.instructions += sign * (self.qemu("query-replay", {})["icount"] - start)
        if self.registers:
            self.trace(False)

    def reading(self, units: int) -> Sample:
        sample: Sample = {"values": {"instructions": self.instructions / units}}
        if self.files:
            bounds = self.registers and (self.registers.start, self.registers.stop)
            sample["trace"] = {"files": self.files, "registers": bounds, "units": units}
        return sample if self.instructions else {}
