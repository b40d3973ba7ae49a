# SPDX-License-Identifier: GPL-2.0
"""Loads of pktgen's frames for a program that takes them through AF_XDP."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import Failed, Unavailable, Values
from .ends import Link
from .frames import WARM_UP, XDP_PROGRAMS, expect, has_native_xdp, receive
from .meters import Meter

PROGRAM = Path(__file__).with_name("xsk")
# A whole burst must fit in a batch. The pause leaves time to forward one frame by frame.
LONG_BURSTS = ("burst 256", "delay 10000000")


@contextmanager
def socket(link: Link, job: str, batch: int, count: int) -> Iterator[None]:
    """Have the program deal with `count` frames: with no copy, if the driver can."""
    if not PROGRAM.exists():
        raise Unavailable(f"{PROGRAM.name} has not been built")
    mode = "zerocopy" if has_native_xdp(link.near) else "copy"
    command = [str(PROGRAM), str(XDP_PROGRAMS), link.near.device, mode, job, str(batch)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
        try:
            if not program.stdout or program.stdout.readline() != "ready\n":
                raise Failed(f"{PROGRAM.name} did not start")
            link.wait()
            yield
        finally:
            program.terminate()
        if (seen := int(program.stdout.read())) != count:
            raise Failed(f"expected {count} frames at the socket, saw {seen}")
    link.wait()


def xsk_receive(link: Link, count: int, meter: Meter) -> Values:
    """Receive bursts, a whole one in each batch."""
    with socket(link, "receive", 64, WARM_UP + count):
        receive(link, count, meter)
    return {}


def xsk_forward(batch: int, link: Link, count: int, meter: Meter, *pace: str) -> Values:
    """Return bursts to their source address, which is nobody's."""
    frames = WARM_UP + count
    with socket(link, "forward", batch, frames), expect(frames, link.near.on_cable):
        receive(link, count, meter, *pace)
    return {}


def xsk_batch(batch: int, link: Link, count: int, meter: Meter) -> Values:
    """Forward long bursts, in batches of a given size."""
    far = link.far
    rings = json.loads(far.shell.run(f"ethtool --json -g {far.device}"))[0]
    # A full ring would cut a burst short.
    far.shell.run(f"ethtool -G {far.device} tx 1024")
    try:
        return xsk_forward(batch, link, count, meter, *LONG_BURSTS)
    finally:
        far.shell.attempt(f"ethtool -G {far.device} tx {rings['tx']}")
        link.wait()
