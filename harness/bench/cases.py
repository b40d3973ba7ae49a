# SPDX-License-Identifier: GPL-2.0
"""What is measured. A case is named CLOCK/GROUP/LOAD, such as virtual/e1000/rx64.

The group e1000 is the card with its default settings, whichever model it is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

from . import Values, frames, sockets, streams
from .ends import Link
from .meters import Meter


@dataclass(frozen=True)
class Load:
    """A kind of traffic, and how much of it makes one sample."""

    run: Callable[[Link, int, Meter], Values]
    unit: str
    count: int

    def scaled(self, scale: float) -> int:
        """Scale the count, in whole bursts of frames, and whole writes even in a stream's blank."""
        step = {"frame": 256, "byte": 1 << 20, "round trip": 16}.get(self.unit, 1)
        return max(round(self.count * scale / step), 1) * step


BATCHES = [1 << n for n in range(9)]
LOADS = {
    "tcp_rr": Load(partial(streams.round_trips, "TCP_RR"), "round trip", 1024),
    "udp_rr": Load(partial(streams.round_trips, "UDP_RR"), "round trip", 1024),
    "ping": Load(streams.ping, "round trip", 128),
    "tcp_send": Load(streams.tcp_send, "byte", 16 << 20),
    "tcp_receive": Load(streams.tcp_receive, "byte", 16 << 20),
    "iperf3": Load(streams.iperf3, "second", 1),
    "tx64": Load(frames.tx64, "frame", 32768),
    "rx64": Load(frames.rx64, "frame", 16384),
    "rx1518": Load(frames.rx1518, "frame", 8192),
    "xdp_drop": Load(frames.xdp_drop, "frame", 32768),
    "xdp_tx": Load(frames.xdp_tx, "frame", 16384),
    "xsk_receive": Load(sockets.xsk_receive, "frame", 16384),
    "xsk_forward": Load(partial(sockets.xsk_forward, 64), "frame", 16384),
    **{f"xsk_batch{n}": Load(partial(sockets.xsk_batch, n), "frame", 16384) for n in BATCHES},
    "tx64_flood": Load(frames.tx64_flood, "frame", 16384),
    "rx64_flood": Load(frames.rx64_flood, "frame", 32768),
    "xdp_drop_flood": Load(frames.xdp_drop_flood, "frame", 32768),
    "xdp_tx_flood": Load(frames.xdp_tx_flood, "frame", 32768),
}

# The forwarder sample's cases, and what it is compared with in each.
FORWARDER_PEERS = {
    "generate": ("pktgen", "pktgen burst"),
    "forward": ("mirred", "mirred noqueue"),
    "sparse": ("mirred",),
    "stages": ("no stages",),
    "recovery": ("revoked",),
}

# The groups run in this order, and "memory" comes last of all.
PLAN = {
    "virtual/e1000": "tcp_rr udp_rr ping tcp_send tcp_receive tx64 rx64 rx1518 tx64_flood"
    " xdp_drop xdp_tx xsk_receive xsk_forward memory",
    "virtual/stacked": "tcp_rr tcp_send",
    "virtual/ring": "tx64 rx64 " + " ".join(f"xsk_batch{n}" for n in BATCHES),
    "virtual/matched": "tcp_rr tcp_send tcp_receive tx64 rx64",
    "virtual/queues": "tcp_send tcp_receive tx64 rx64",
    "virtual/tunnel": "tcp_rr udp_rr tcp_send memory",
    "virtual/hub": "keys",
    "virtual/present80": "block",
    "virtual/forwarder": " ".join(FORWARDER_PEERS),
    "real/e1000": "tcp_rr udp_rr ping tcp_send tcp_receive iperf3 tx64_flood rx64_flood"
    " xdp_drop_flood xdp_tx_flood",
    "real/stacked": "tcp_rr tcp_send",
    "real/matched": "tcp_rr tcp_send",
    "real/tunnel": "tcp_rr tcp_send",
    "real/present80": "block",
    # From the files of the build, with no guest.
    "build/size": "e1000 igb tunnel present80",
}
CASES = [f"{group}/{load}" for group, loads in PLAN.items() for load in loads.split()]
# What a quick run leaves out unless asked. Of these, the summary has the hub and the queues.
EXTRAS = ["stacked", "matched/tcp_[sr]e*", "matched/?x64", "tunnel/udp_rr", "real/tunnel"]
EXTRAS += ["forwarder/recovery", "hub", "xsk_batch*", "queues"]


def guest_for(case: str) -> str:
    """Name the guest that runs a case."""
    clock, group, _ = case.split("/")
    return group if group == "forwarder" else clock


def select(patterns: list[str]) -> list[str]:
    """Return the cases in whose names a pattern matches whole parts; with no pattern, all."""
    chosen: set[str] = set()
    for pattern in patterns or ["*"]:
        if not (found := [case for case in CASES if fnmatchcase(f"/{case}/", f"*/{pattern}/*")]):
            raise ValueError(f"no case matches '{pattern}'; there are:\n" + "\n".join(CASES))
        chosen.update(found)
    return [case for case in CASES if case in chosen]
