# SPDX-License-Identifier: GPL-2.0
"""The rows of the report, and the comparison of samples for each."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from . import Sample
from .stats import Ratio, ratio

HIGHER_IS_BETTER = ("mbps", "kpps", "arrived")
TUNNEL_PEERS = ("bareudp", "fou", "fou+csum")
KEYED_PEERS = ("gre", "gre+csum")
MIRRED = ("mirred", "mirred noqueue")


@dataclass(frozen=True)
class Row:
    """One metric of one subject, to compare with the best of its peers."""

    label: str
    case: str
    metric: str
    subject: str = "rust"
    peers: tuple[str, ...] = ("c",)
    peer_case: str | None = None


def tunnel(label: str, load: str, subject: str, *peers: str) -> Row:
    """Make a row for instructions over veth."""
    return Row(label, f"virtual/tunnel/{load}", "instructions", subject, peers)


SUMMARY = [
    Row("Register reads per round trip", "virtual/e1000/tcp_rr", "reads"),
    Row("Register accesses per round trip", "virtual/e1000/tcp_rr", "accesses"),
    Row("Instructions per 64-byte frame, RX", "virtual/e1000/rx64", "instructions"),
    Row("Instructions per 64-byte frame, TX", "virtual/e1000/tx64", "instructions"),
    Row("Instructions per 1518-byte frame, RX", "virtual/e1000/rx1518", "instructions"),
    Row("Instructions per TCP byte, RX", "virtual/e1000/tcp_receive", "instructions"),
    Row("Instructions per TCP byte, TX", "virtual/e1000/tcp_send", "instructions"),
    Row("The same, RX plus TX, near end (derived)", "virtual/e1000/tcp_send", "near_instructions"),
    Row(
        "Instructions per round trip, near end (derived)",
        "virtual/e1000/tcp_rr",
        "near_instructions",
    ),
    *(
        Row(f"Round trip {p}, {how}, {clock} µs", f"{clock}/{group}/tcp_rr", p)
        for group, how in (("e1000", "defaults"), ("matched", "same moderation"))
        for clock in ("virtual", "real")
        for p in ("p50", "p99")
    ),
    Row("TCP RX, virtual Mb/s", "virtual/e1000/tcp_receive", "mbps"),
    Row("TCP TX, virtual Mb/s", "virtual/e1000/tcp_send", "mbps"),
    Row("TCP RX, real Mb/s", "real/e1000/tcp_receive", "mbps"),
    Row("TCP TX, real Mb/s", "real/e1000/tcp_send", "mbps"),
    Row("Four queues, per 64-byte frame, RX", "virtual/queues/rx64", "instructions"),
    Row("Four queues, per 64-byte frame, TX", "virtual/queues/tx64", "instructions"),
    Row("Four queues, per TCP byte, near end", "virtual/queues/tcp_send", "near_instructions"),
    Row("64-byte RX, real kpps", "real/e1000/rx64_flood", "kpps"),
    Row("64-byte TX, real kpps", "real/e1000/tx64_flood", "kpps"),
    Row("Instructions for XDP_DROP", "virtual/e1000/xdp_drop", "instructions"),
    Row("Instructions for XDP_TX", "virtual/e1000/xdp_tx", "instructions"),
    Row("AF_XDP, instructions to receive", "virtual/e1000/xsk_receive", "instructions"),
    Row("AF_XDP, instructions to forward", "virtual/e1000/xsk_forward", "instructions"),
    Row("XDP_DROP, real kpps", "real/e1000/xdp_drop_flood", "kpps"),
    Row("XDP_TX, real kpps", "real/e1000/xdp_tx_flood", "kpps"),
    tunnel("Tunnel, instructions per round trip", "tcp_rr", "udptun", *TUNNEL_PEERS),
    tunnel("Tunnel, instructions per TCP byte", "tcp_send", "udptun", *TUNNEL_PEERS),
    tunnel("Keyed tunnel, instructions per round trip", "tcp_rr", "keyed", *KEYED_PEERS),
    tunnel("Keyed tunnel, instructions per TCP byte", "tcp_send", "keyed", *KEYED_PEERS),
    Row("Module size, bytes", "build/size/e1000", "bytes"),
    Row("Module and its share of the layer, bytes", "build/size/e1000", "with_share"),
    Row("Module and all abstractions, bytes", "build/size/e1000", "with_abstractions"),
    Row("Memory per card, KiB", "virtual/e1000/memory", "kib"),
    Row("Memory per tunnel, KiB", "virtual/tunnel/memory", "kib", "udptun", TUNNEL_PEERS[:2]),
    tunnel("1,000 tunnels against one, instructions", "tcp_rr", "crowd", "udptun"),
    *(
        Row(f"10,000 keys, instructions {what}", "virtual/hub/keys", metric, "10000 keys", (peer,))
        for what, metric, peer in (
            ("per round trip", "instructions", "1 key"),
            ("to create each", "create", "1000 keys"),
            ("to delete each", "delete", "1000 keys"),
        )
    ),
    *(
        Row(
            f"Largest ring against default, {way.upper()} instructions",
            f"virtual/ring/{way}64",
            "instructions",
            peers=("rust",),
            peer_case=f"virtual/e1000/{way}64",
        )
        for way in ("rx", "tx")
    ),
    Row("PRESENT-80, instructions per block", "virtual/present80/block", "instructions"),
    Row("PRESENT-80, real ns per block", "real/present80/block", "ns"),
    Row("PRESENT-80, module size, bytes", "build/size/present80", "bytes"),
    *(
        Row(f"{label}, instructions", f"virtual/forwarder/{load}", metric, peers=peers)
        for label, load, metric, peers in (
            ("Generator, batches of 1", "generate", "batch1", ("pktgen",)),
            ("Generator, batches of 32", "generate", "batch32", ("pktgen",)),
            ("The same against one frame repeated", "generate", "batch32", ("pktgen burst",)),
            ("Forwarder, batches of 1", "forward", "batch1", MIRRED),
            ("Forwarder, batches of 32", "forward", "batch32", MIRRED),
            ("Forwarder, lone frames", "sparse", "instructions", MIRRED),
            ("Five null stages, batches of 32", "stages", "batch32", ("no stages",)),
        )
    ),
]


@dataclass(frozen=True)
class Figure:
    """What a row came to."""

    row: Row
    ours: float | None = None
    theirs: float | None = None
    peer: str = ""
    ratio: Ratio | None = None
    note: str = ""
    # With a profile: the instructions in each driver itself.
    own: tuple[float, float] | None = None

    def free(self) -> float | None:
        """Return the ratio that the peer would have to itself, if its driver cost nothing."""
        return 1 - self.own[1] / self.theirs if self.own and self.theirs else None


class Results:
    """The samples of one run."""

    def __init__(self, samples: list[Sample]) -> None:
        self.series: dict[tuple[str, str, str], dict[int, float]] = defaultdict(dict)
        self.unavailable = {s["case"]: s["unavailable"] for s in samples if "unavailable" in s}
        for sample in samples:
            for metric, value in sample.get("values", {}).items():
                self.series[sample["case"], sample["subject"], metric][sample["round"]] = value
        for group in "virtual/e1000", "virtual/queues":
            self.derive_near_end(f"{group}/tcp_send", f"{group}/tcp_receive")
        self.derive_near_end("virtual/e1000/tcp_rr")

    def total(self, cases: tuple[str, ...], subject: str, metric: str) -> dict[int, float]:
        """Add up several cases, for each round that all of them have."""
        first, *rest = (self.series.get((case, subject, metric), {}) for case in cases)
        rounds = [n for n in first if all(n in other for other in rest)]
        return {n: first[n] + sum(other[n] for other in rest) for n in rounds}

    def derive_near_end(self, *cases: str) -> None:
        """Take the far end out of whole-guest counts in which both ends have the same work.

        That is a round trip, or a stream each way. The far end is half of what that costs with C at
        both ends. Of the drivers' own instructions, only C's include it.
        """
        for metric in "instructions", "own":
            rust, c = (self.total(cases, subject, metric) for subject in ("rust", "c"))
            for n in rust.keys() & c.keys():
                far = c[n] / 2
                self.series[cases[0], "c", f"near_{metric}"][n] = far
                ours = rust[n] - far * (metric == "instructions")
                self.series[cases[0], "rust", f"near_{metric}"][n] = ours

    def compare(self, row: Row) -> Figure | None:
        """Work out one row, or return None if it was not run."""
        if row.case in self.unavailable:
            return Figure(row, note=self.unavailable[row.case])
        ours = self.series.get((row.case, row.subject, row.metric), {})
        peers = {
            peer: series
            for peer in row.peers
            if (series := self.series.get((row.peer_case or row.case, peer, row.metric)))
        }
        if not peers:
            return None
        best = max if row.metric in HIGHER_IS_BETTER else min
        peer = best(peers, key=lambda name: fmean(peers[name].values()))
        if not (rounds := ours.keys() & peers[peer].keys()):
            return None
        a, b = [ours[n] for n in rounds], [peers[peer][n] for n in rounds]
        found = ratio(a, b) if fmean(b) else None
        metric = row.metric.removesuffix("instructions") + "own"
        mine = self.series.get((row.case, row.subject, metric))
        other = self.series.get((row.peer_case or row.case, peer, metric))
        own = (fmean(mine.values()), fmean(other.values())) if mine and other else None
        return Figure(row, fmean(a), fmean(b), peer, found, own=own)

    def summary(self) -> list[Figure]:
        """Compare the main rows that were run."""
        return [figure for row in SUMMARY if (figure := self.compare(row))]

    def everything(self) -> list[Figure]:
        """Compare every metric of every case with each C peer."""
        peers = {"rust": ("c",), "udptun": TUNNEL_PEERS, "keyed": KEYED_PEERS}
        rows = [
            Row(f"{case} {metric}", case, metric, subject=subject, peers=(peer,))
            for case, subject, metric in sorted(self.series)
            for peer in peers.get(subject, ())
        ]
        return [figure for row in rows if (figure := self.compare(row))]
