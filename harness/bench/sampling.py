# SPDX-License-Identifier: GPL-2.0
"""What the programs that take samples have in common."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from . import Failed, Sample


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that say how much to measure."""
    parser.add_argument("--rounds", default=6, type=int)
    parser.add_argument("--scale", default=1, type=float, help="multiplies the work in a sample")


def turns(subjects: Sequence[str], rounds: int) -> Iterator[tuple[int, str]]:
    """Yield each subject once a round, as ABBA, so that a steady drift cancels."""
    for number in range(rounds):
        for subject in reversed(subjects) if number % 2 else subjects:
            yield number, subject


def emit(sample: Sample) -> None:
    """Print one sample."""
    print(json.dumps(sample), flush=True)


@contextmanager
def exit_on_failure() -> Iterator[None]:
    """End the program with a message, and no traceback, if a measurement fails."""
    try:
        yield
    except (Failed, OSError) as error:
        sys.exit(f"error: {error}")
