# SPDX-License-Identifier: GPL-2.0
"""The cost of a block through the PRESENT-80 sample's devices, and through its C twin's."""

import random
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from . import Failed, Sample
from .ends import Shell

HERE = Path(__file__).parent
TWIN = HERE / "c_present80.ko"
# What to give modprobe, and the prefix of the devices.
SUBJECTS = {"rust": ("rust_present80", "/dev/present80"), "c": (str(TWIN), "/dev/c_present")}
SELFTEST = "/opt/linux/tools/testing/selftests/drivers/net/rust_samples/present80.py"
SLICES = 256


def samples(case: str, rounds: int, scale: float) -> Iterator[Sample]:
    """Check that both modules pass the sample's selftest, and then time them by turns."""
    if not TWIN.exists():
        yield {"case": case, "subject": "c", "unavailable": "only make bench builds the C twin"}
        return
    # A virtual nanosecond is one instruction.
    metric = "instructions" if case.startswith("virtual/") else "ns"
    with Shell() as shell, ExitStack() as undo:
        for module, devices in SUBJECTS.values():
            shell.run(f"PRESENT80_MODULE={module} PRESENT80_DEVICES={devices} {SELFTEST}")
            shell.run(f"modprobe {module}")
            undo.callback(shell.attempt, f"rmmod {module}")
        prefixes = [devices for _, devices in SUBJECTS.values()]
        command = f"{HERE}/blocks {max(round(SLICES * scale), 1)}"
        command += "".join(f" {prefix}_encrypt" for prefix in prefixes)
        for number in range(rounds):
            for prefix in prefixes:
                Path(f"{prefix}_key").write_bytes(random.Random(number).randbytes(10))
            times, ends = zip(*map(str.split, shell.run(command).splitlines()), strict=True)
            if len(set(ends)) != 1:
                raise Failed(f"{case}: the two chains of blocks end in {' and '.join(ends)}")
            for subject, time in zip(SUBJECTS, times, strict=True):
                turn = {"case": case, "subject": subject, "round": number}
                yield turn | {"values": {metric: float(time)}, "unit": "block"}
