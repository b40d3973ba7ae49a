#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# stress: a tenth
"""Megabytes each way through rust_udptun over rust_e1000, with C drivers at the far end."""

import hashlib
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ksft import cmd, defer, ksft_eq, ksft_ge, ksft_variants
from rig import STRESS, STRESS_DIVISOR, main
from traffic import connect

MEGABYTES = 100 // STRESS_DIVISOR if STRESS else 5
INNER = "203.0.113.1", "203.0.113.2"


def add_tunnels(rig):
    cmd("modprobe -a fou ipip")
    rig.dut.ip(
        f"link add t0 up type udptun local {rig.dut.v4} remote {rig.peer.v4} port 6635",
        f"address add {INNER[0]}/24 dev t0",
    )
    defer(rig.dut.ip, "link del t0")
    rig.peer.ip(
        "fou add port 6635 ipproto 4",
        f"link add name t0 up type ipip local {rig.peer.v4} remote {rig.dut.v4}"
        " encap fou encap-dport 6635",
        f"address add {INNER[1]}/24 dev t0",
    )
    defer(rig.peer.ip, "link del t0", "fou del port 6635")
    rig.ping(1400, INNER)


def send(sock):
    """No two megabytes are alike: each starts at another place in the same noise."""
    noise = memoryview(random.Random(1).randbytes(1_000_000 + MEGABYTES))
    digest = hashlib.md5()
    with sock:
        for start in range(MEGABYTES):
            digest.update(data := noise[start : start + 1_000_000])
            sock.sendall(data)
    return digest.hexdigest()


def counts(rig, direction):
    paths = (f"/sys/class/net/{name}/statistics/{direction}_bytes" for name in ("t0", rig.dut.name))
    return [int(Path(path).read_text()) for path in paths]


@ksft_variants(["tx", "rx"])
def transfer(rig, direction):
    add_tunnels(rig)
    damaged = rig.dut.damaged(), rig.peer.damaged()
    before = counts(rig, direction)
    near, far = connect(rig, INNER)
    source, sink = (near, far) if direction == "tx" else (far, near)
    with ThreadPoolExecutor() as pool, sink, sink.makefile("rb") as stream:
        sent = pool.submit(send, source)
        ksft_eq(hashlib.file_digest(stream, "md5").hexdigest(), sent.result())
    for old, new in zip(before, counts(rig, direction), strict=True):
        ksft_ge(new - old, MEGABYTES * 1_000_000, "it took another way")
    ksft_eq((rig.dut.damaged(), rig.peer.damaged()), damaged, "damaged packets")


main([transfer])
